// The tiled GEMM of gemm.hip and the kernels of long_arrays.hip, in OpenCL.
kernel void gemm(global const float* a, global const float* b, global float* c, int n) {
  local float a_tile[16][16], b_tile[16][16];
  int row = get_local_id(1), col = get_local_id(0), i = get_global_id(1), j = get_global_id(0);
  float acc = 0;
  for (int k0 = 0; k0 < n; k0 += 16) {
    a_tile[row][col] = i < n && k0 + col < n ? a[i * n + k0 + col] : 0;
    b_tile[row][col] = k0 + row < n && j < n ? b[(k0 + row) * n + j] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int d = 0; d < 16; ++d) acc += a_tile[row][d] * b_tile[d][col];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (i < n && j < n) c[i * n + j] = acc;
}

kernel void saxpy(global const float* x, global float* y, int n) {
  int i = get_global_id(0);
  if (i < n) y[i] = 2 * x[i] + y[i];
}

kernel void block_sums(global const float* x, global float* sums, int n) {
  local float partial[256];
  int t = get_local_id(0), i = get_global_id(0);
  partial[t] = i < n ? x[i] : 0;
  for (int width = 128; width > 0; width /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (t < width) partial[t] += partial[t + width];
  }
  if (t == 0) sums[get_group_id(0)] = partial[0];
}

kernel void histogram(global const uint* x, global uint* bins, int n) {
  local uint counts[256];
  int t = get_local_id(0), block = get_group_id(0);
  counts[t] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = block * 4096 + t; i < min(n, (block + 1) * 4096); i += 256)
    atomic_add(&counts[x[i] % 256], 1);
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_add(&bins[t], counts[t]);
}

kernel void global_histogram(global const uint* x, global uint* bins, int n) {
  int i = get_global_id(0);
  if (i < n) atomic_add(&bins[x[i] % 256], 1);
}
