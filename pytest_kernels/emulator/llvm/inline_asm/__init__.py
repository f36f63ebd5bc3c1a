"""The statements of inline assembly. Of named registers, only `m0` and `exec` are known."""
