  .globl copy
  .p2align 8
  .type copy,@function
copy:
  s_load_dwordx4 s[4:7], s[0:1], 0
  v_lshlrev_b32 v0, 2, v0
  s_waitcnt lgkmcnt(0)
  global_load_dword v1, v0, s[4:5]
  s_waitcnt vmcnt(1)
  global_load_dword v2, v0, s[4:5]
  global_store_dword v0, v1, s[6:7]
  .include "descriptor.inc"
