// The end of each copy kernel that is written in assembly.
  s_endpgm

  .rodata
  .p2align 6
  .amdhsa_kernel copy
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_group_segment_fixed_size 512
    .amdhsa_next_free_vgpr 12
    .amdhsa_next_free_sgpr 8
    .amdhsa_accum_offset 8
  .end_amdhsa_kernel

  .amdgpu_metadata
---
amdhsa.version: [1, 1]
amdhsa.kernels:
  - .name: copy
    .symbol: copy.kd
    .kernarg_segment_size: 16
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 512
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .sgpr_count: 8
    .vgpr_count: 12
    .max_flat_workgroup_size: 128
    .args:
      - {.name: src, .offset: 0, .size: 8, .value_kind: global_buffer}
      - {.name: dst, .offset: 8, .size: 8, .value_kind: global_buffer}
...
  .end_amdgpu_metadata
