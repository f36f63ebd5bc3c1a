// Lane 0 computes with an unwritten value, and only lane `kept`'s result is stored.
__device__ float staged_value(const float* x) {
  __shared__ float staged[33];
  staged[threadIdx.x + 1] = x[threadIdx.x];
  __syncthreads();
  return staged[threadIdx.x];
}

// The barrier keeps the compiler from moving the computation into the branch.
__device__ void keep(float value, float* y, int kept) {
  __shared__ float results[32];
  results[threadIdx.x] = value;
  __syncthreads();
  if (threadIdx.x == 0) y[0] = results[kept];
}

__global__ void calls_sin(const float* x, float* y, int kept) {
  keep(sinf(staged_value(x)), y, kept);
}

__global__ void calls_pow(const float* x, float* y, int kept) {
  keep(powf(staged_value(x), x[0]), y, kept);
}

__global__ void calls_log(const float* x, float* y, int kept) {
  keep(log(double(staged_value(x))), y, kept);
}

// The function's branches join where the user's does.
__global__ void calls_in_a_branch(const float* x, float* y, int kept) {
  float value = staged_value(x);
  if (threadIdx.x < 16) value = fmodf(value + x[threadIdx.x], 0.75f) + exp(double(value));
  keep(value, y, kept);
}

__global__ void guards_a_store(const float* x, float* y, int kept) {
  if (staged_value(x) == 3) y[0] = kept;
}

__global__ void guards_a_local_store(const float* x, float* y, int kept) {
  float values[8] = {};
  if (staged_value(x) == 3) values[threadIdx.x % 8] = sinf(x[1]);
  keep(values[kept], y, kept);
}

__global__ void steers_a_loop(const float* x, float* y, int kept) {
  float value = staged_value(x);
  do value *= 2;
  while (value < 100);
  keep(value, y, kept);
}
