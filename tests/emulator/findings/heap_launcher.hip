#include <hip/hip_runtime.h>

__global__ void take(int* y, int** kept) { *y = **kept, free(*kept); }

void launch_take(int* y, unsigned long long* kept) { take<<<1, 1>>>(y, (int**)kept); }
