#include <mma.h>

using namespace nvcuda::wmma;

#define T int(threadIdx.x)
#define SHARED(pointer) "r"(unsigned(__cvta_generic_to_shared(pointer)))

// y = 2 * a @ b for 16 x 16 matrices, whose rows lie `stride` apart.
__global__ void fragments(const half* a, const half* b, float* y, int stride, int bug) {
  __shared__ __align__(32) float staged[256];
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  if (bug == 1 && T == 31) return;
  fill_fragment(sum, 0);
  load_matrix_sync(left, a + (bug == 2 ? 4 : bug == 3 ? T / 16 * 16 : 0), stride);
  load_matrix_sync(right, b, stride);
  if (bug != 4 || T < 16) mma_sync(sum, left, right, sum);
  for (float& each : sum.x) each *= 2;
  store_matrix_sync(staged, sum, 16, mem_row_major);
  if (bug != 5) __syncwarp();
  for (int n = T; n < 256; n += 32) y[n] = staged[n];
}

// y = a @ b.T for a 16 x 16 a and an 8 x 16 b. Only `rows` rows of a are staged, and stored.
__global__ void instructions(const half* a, const half* b, float* y, int rows, int bug) {
  __shared__ __align__(16) half left[16][24], right[8][24];
  for (int n = T; n < 16 * rows; n += 32) left[n / 16][n % 16] = a[n];
  for (int n = T; n < 128 - (bug == 1); n += 32) right[n / 16][n % 16] = b[n];
  if (bug != 2) __syncwarp();
  unsigned x[4], w[2];
  float c[4] = {};
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
               : SHARED(&left[T % 16][T / 16 * 8 + (bug == 3) * 4])
               : "memory");
  // The upper lanes' addresses are not used.
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(w[0]), "=r"(w[1])
               : SHARED(&right[T % 8 + (bug == 4)][T / 8 * 8])
               : "memory");
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7},"
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(w[0]), "r"(w[1]));
  for (int n = 0; n < 4; ++n) {
    if (int row = T / 4 + n / 2 * 8; row < rows) y[8 * row + T % 4 * 2 + n % 2] = c[n];
  }
}

__global__ void hopper(int which) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  if (which == 0) asm volatile("wgmma.fence.sync.aligned;");
  if (which == 1) asm volatile("cp.async.bulk.commit_group;");
  if (which == 2) asm volatile("barrier.cluster.arrive;");
#endif
}
