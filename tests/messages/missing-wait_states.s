  .globl copy
  .p2align 8
  .type copy,@function
copy:
  s_load_dwordx4 s[4:7], s[0:1], 0
  v_lshlrev_b32 v0, 2, v0
  s_waitcnt lgkmcnt(0)
  global_load_dword v1, v0, s[4:5]
  s_waitcnt vmcnt(0)
  v_mfma_i32_4x4x4i8 a[0:3], v0, v0, 0
  s_nop 1
  v_accvgpr_read_b32 v2, a0
  global_store_dword v0, v1, s[6:7]
  .include "descriptor.inc"
