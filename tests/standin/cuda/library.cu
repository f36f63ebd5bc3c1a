// With user.cu, this makes one program from two units that both have string literals.
__device__ int offset = 2;

__device__ __noinline__ int letter(int at) { return "library"[at] + offset; }
__device__ __noinline__ void store(int* to, int value) { *to = value; }
