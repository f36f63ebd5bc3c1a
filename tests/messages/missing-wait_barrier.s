  .globl copy
  .p2align 8
  .type copy,@function
copy:
  s_load_dwordx4 s[4:7], s[0:1], 0
  v_lshlrev_b32 v0, 2, v0
  s_waitcnt lgkmcnt(0)
  global_load_dword v1, v0, s[4:5]
  s_waitcnt vmcnt(0)
  ds_write_b32 v0, v1
  s_barrier
  v_xor_b32 v0, 256, v0
  ds_read_b32 v1, v0
  s_waitcnt lgkmcnt(0)
  global_store_dword v0, v1, s[6:7]
  .include "descriptor.inc"
