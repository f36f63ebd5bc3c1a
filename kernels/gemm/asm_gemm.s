// c = a @ b for row-major fp32 matrices, on gfx90a and later CDNA. n and k must be below 2^23.
//
// A block of 2x2 waves computes a 64x64 tile of c, 16 terms of K at a time. While it multiplies
// one K tile out of LDS, the next is on its way to registers. LDS has two buffers, so one barrier
// for each K tile is enough.
//
// No edge has a branch. A buffer access outside its descriptor's range reads 0 and writes nothing,
// so each descriptor ends at the last valid row, and a lane past the last column uses OUTSIDE.

.set TILE, 64
.set DEPTH, 16
.set OUTSIDE, 0x80000000
// A row of A's tile is padded, so that the rows which a wave reads start in different banks.
.set A_PITCH, 4 * (DEPTH + 4)
.set B_PITCH, 4 * TILE
.set B_START, TILE * A_PITCH
.set BUFFER_BYTES, B_START + DEPTH * B_PITCH

// Scalar registers. The hardware fills s[0:1] with the arguments' address, and s2 and s3
// with the block's x and y.
.set first_column, 2
.set first_row, 3
.set a_pointer, 4
.set b_pointer, 6
.set c_pointer, 8
.set m, 10
.set n, 11
.set k, 12
.set next_k, 13
.set to_other_buffer, 14
.set step, 15
.set a_rows, 16                 // descriptors, of four registers each
.set b_rows, 20
.set c_rows, 24

// Vector registers. The accumulators are a[0:15].
.set thread, 0
.set row, 1
.set column, 2
.set offset, 3
.set a_row, 4                   // the first of the elements that this thread fetches
.set a_column, 5
.set b_row, 6
.set b_column, 7
.set a_write, 8                 // addresses in LDS
.set b_write, 9
.set a_read, 10
.set b_read, 11
.set a_fetched, 12              // four registers each
.set b_fetched, 16
.set a_terms, 20                // eight registers each
.set b_terms, 28

// Makes a descriptor for `count` rows of a matrix from row `first`, or for as many as it has left.
.macro describe_rows to, matrix, height, width, first, count
  s_lshl_b32 s[step], s[\width], 2
  s_mul_i32 s[\to], s[\first], s[step]
  s_mul_hi_u32 s[\to+1], s[\first], s[step]
  s_add_u32 s[\to], s[\to], s[\matrix]
  s_addc_u32 s[\to+1], s[\to+1], s[\matrix+1]
  s_sub_i32 s[\to+2], s[\height], s[\first]
  s_max_i32 s[\to+2], s[\to+2], 0
  s_min_i32 s[\to+2], s[\to+2], \count
  s_mul_i32 s[\to+2], s[\to+2], s[step]
  s_mov_b32 s[\to+3], 0x20000   // a raw buffer of 32-bit data
.endm

// Sets `offset` to an element's place among those rows, or to OUTSIDE if it is past its row's end.
// This overwrites `row`.
.macro locate at_row, at_column, width
  v_cmp_gt_u32 vcc, s[\width], v[\at_column]
  v_mul_lo_u32 v[offset], s[\width], v[\at_row]
  v_add_lshl_u32 v[offset], v[offset], v[\at_column], 2
  v_mov_b32 v[row], OUTSIDE
  v_cndmask_b32 v[offset], v[row], v[offset], vcc
.endm

// Starts to load four elements of a column, which are `apart` rows apart.
.macro fetch_four to, rows, width, apart
  s_mul_i32 s[step], s[\width], 4 * \apart
  .irp i, 0, 1, 2, 3
    buffer_load_dword v[\to+\i], v[offset], s[\rows:\rows+3], 0 offen
    v_add_u32 v[offset], s[step], v[offset]
  .endr
.endm

// Starts the eight loads of the K tile at `next_k`. Past the end of K, they all give 0.
.macro fetch_tile
  v_add_u32 v[column], s[next_k], v[a_column]
  locate a_row, column, k
  fetch_four a_fetched, a_rows, k, 16
  describe_rows b_rows, b_pointer, k, n, next_k, DEPTH
  locate b_row, b_column, n
  fetch_four b_fetched, b_rows, n, 4
.endm

// Each MFMA adds two terms of K, one from each half of the wave.
.macro multiply first, second
  v_mfma_f32_32x32x2f32 a[0:15], v[a_terms+\first], v[b_terms+\first], a[0:15]
  v_mfma_f32_32x32x2f32 a[0:15], v[a_terms+\second], v[b_terms+\second], a[0:15]
.endm

  .text
  .globl asm_gemm
  .p2align 8
  .type asm_gemm,@function
asm_gemm:
  s_load_dwordx8 s[a_pointer:n], s[0:1], 0
  s_load_dword s[k], s[0:1], 32
  s_mul_i32 s[first_column], s[first_column], TILE
  s_mul_i32 s[first_row], s[first_row], TILE
  s_mov_b32 s[next_k], 0
  s_mov_b32 s[to_other_buffer], BUFFER_BYTES

  // The 256 threads fetch 16 rows of A's tile at a time, and 4 rows of B's.
  v_lshrrev_b32 v[a_row], 4, v[thread]
  v_and_b32 v[a_column], DEPTH - 1, v[thread]
  v_mul_u32_u24 v[a_write], A_PITCH, v[a_row]
  v_lshl_add_u32 v[a_write], v[a_column], 2, v[a_write]
  v_lshrrev_b32 v[b_row], 6, v[thread]
  v_and_b32 v[b_column], TILE - 1, v[thread]
  v_add_u32 v[b_column], s[first_column], v[b_column]
  v_lshlrev_b32 v[b_write], 2, v[thread]

  // Bits 0 to 4 of a thread's number choose its row of A and its column of B among the wave's 32.
  // Bit 5 chooses the first or the last 8 terms, and bits 6 and 7 are the wave's column and row.
  v_and_b32 v[offset], 31, v[thread]
  v_bfe_u32 v[column], v[thread], 6, 1
  v_lshl_add_u32 v[column], v[column], 5, v[offset]
  v_lshrrev_b32 v[row], 7, v[thread]
  v_lshl_add_u32 v[row], v[row], 5, v[offset]
  v_bfe_u32 v[offset], v[thread], 5, 1
  v_mul_u32_u24 v[a_read], A_PITCH, v[row]
  v_lshl_add_u32 v[a_read], v[offset], 5, v[a_read]
  v_mul_u32_u24 v[b_read], 8 * B_PITCH, v[offset]
  v_lshl_add_u32 v[b_read], v[column], 2, v[b_read]
  v_add_u32 v[b_read], B_START, v[b_read]

  .irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    v_accvgpr_write_b32 a[\i], 0
  .endr

  s_waitcnt lgkmcnt(0)
  describe_rows a_rows, a_pointer, m, k, first_row, TILE
  describe_rows c_rows, c_pointer, m, n, first_row, TILE
  fetch_tile

.Lnext_tile:
  // Loads return in order, so A's four have arrived when only B's four are left.
  s_waitcnt vmcnt(4)
  .irp i, 0, 1, 2, 3
    ds_write_b32 v[a_write], v[a_fetched+\i] offset:\i * 16 * A_PITCH
  .endr
  s_waitcnt vmcnt(0)
  .irp i, 0, 1, 2, 3
    ds_write_b32 v[b_write], v[b_fetched+\i] offset:B_START + \i * 4 * B_PITCH
  .endr
  s_add_u32 s[next_k], s[next_k], DEPTH
  fetch_tile

  // A barrier does not wait for LDS writes, which the other waves are about to read.
  s_waitcnt lgkmcnt(0)
  s_barrier

  // The offsets of `ds_read2st64_b32` count units of 64 words, which are rows of B's tile.
  ds_read_b128 v[a_terms:a_terms+3], v[a_read]
  ds_read2st64_b32 v[b_terms:b_terms+1], v[b_read] offset1:1
  ds_read2st64_b32 v[b_terms+2:b_terms+3], v[b_read] offset0:2 offset1:3
  ds_read_b128 v[a_terms+4:a_terms+7], v[a_read] offset:16
  ds_read2st64_b32 v[b_terms+4:b_terms+5], v[b_read] offset0:4 offset1:5
  ds_read2st64_b32 v[b_terms+6:b_terms+7], v[b_read] offset0:6 offset1:7
  s_waitcnt lgkmcnt(4)
  multiply 0, 1
  s_waitcnt lgkmcnt(3)
  multiply 2, 3
  s_waitcnt lgkmcnt(1)
  multiply 4, 5
  s_waitcnt lgkmcnt(0)
  multiply 6, 7

  .irp address, a_write, b_write, a_read, b_read
    v_add_u32 v[\address], s[to_other_buffer], v[\address]
  .endr
  s_sub_i32 s[to_other_buffer], 0, s[to_other_buffer]
  s_cmp_lt_u32 s[next_k], s[k]
  s_cbranch_scc1 .Lnext_tile

  // A lane holds one column of its wave's 32x32 results, in four runs of four rows. The runs are
  // 8 rows apart, and the upper half of the wave has the rows between them.
  v_and_b32 v[offset], 31, v[thread]
  v_bfe_u32 v[column], v[thread], 6, 1
  v_lshl_add_u32 v[column], v[column], 5, v[offset]
  v_add_u32 v[column], s[first_column], v[column]
  v_lshrrev_b32 v[row], 7, v[thread]
  v_lshlrev_b32 v[row], 5, v[row]
  v_bfe_u32 v[offset], v[thread], 5, 1
  v_lshl_add_u32 v[row], v[offset], 2, v[row]
  locate row, column, n
  s_lshl_b32 s[step], s[n], 2
  // The hardware does not wait for an MFMA's results, so 19 instructions must come between the last
  // one and a store. There are 21, or else this would need an `s_nop`.
  .irp run, 0, 4, 8, 12
    .irp i, 0, 1, 2, 3
      buffer_store_dword a[\run+\i], v[offset], s[c_rows:c_rows+3], 0 offen
      v_add_u32 v[offset], s[step], v[offset]
    .endr
    v_lshl_add_u32 v[offset], s[step], 2, v[offset]
  .endr
  s_endpgm
  .size asm_gemm, . - asm_gemm

  .rodata
  .p2align 6
  .amdhsa_kernel asm_gemm
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_system_sgpr_workgroup_id_y 1
    .amdhsa_kernarg_size 36
    .amdhsa_group_segment_fixed_size 2 * BUFFER_BYTES
    .amdhsa_next_free_sgpr 28
    .amdhsa_accum_offset 36
    .amdhsa_next_free_vgpr 52
    .amdhsa_float_denorm_mode_32 3
  .end_amdhsa_kernel

  .amdgpu_metadata
---
amdhsa.version: [1, 1]
amdhsa.kernels:
  - .name: asm_gemm
    .symbol: asm_gemm.kd
    .kernarg_segment_size: 36
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 18432
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .sgpr_count: 34
    .vgpr_count: 52
    .agpr_count: 16
    .max_flat_workgroup_size: 256
    .args:
      - {.name: a, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: b, .offset: 8, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: c, .offset: 16, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: m, .offset: 24, .size: 4, .value_kind: by_value}
      - {.name: !str n, .offset: 28, .size: 4, .value_kind: by_value}
      - {.name: k, .offset: 32, .size: 4, .value_kind: by_value}
...
  .end_amdgpu_metadata
