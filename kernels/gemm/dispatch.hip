// Picks an instance of the MFMA GEMM by the identifier of its KernelKey, and launches it.
#include <cstdio>
#include <cstring>

#include "mfma_gemm.hip"

// c = alpha * a @ b + beta * c, where b is column-major.
struct GemmArguments {
  const __half *a, *b;
  __half* c;
  int lda, ldb, ldc, batch, m, n, k;
  float alpha, beta;
};

template <class Tile, class Waves, class Warp, bool Persistent> struct Instance {
  using G = Tiling<__half, Tile, Waves, Warp>;

  static bool has(const char* identifier) {
    char own[64];
    std::snprintf(own, sizeof own, "%dx%dx%d_%dx%dx%d_%dx%dx%d_%s", Tile::m, Tile::n, Tile::k,
                  Waves::m, Waves::n, Waves::k, Warp::m, Warp::n, Warp::k,
                  Persistent ? "persist" : "nopers");
    return !std::strcmp(own, identifier);
  }

  static hipError_t launch(const GemmArguments& p, hipStream_t stream) {
    int blocks = p.batch * cdiv(p.m, Tile::m) * cdiv(p.n, Tile::n);
    if (blocks == 0) return hipSuccess;  // HIP refuses an empty grid.
    if (Persistent) {
      int device, units;
      if (hipError_t error = hipGetDevice(&device)) return error;
      if (hipError_t error =
              hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, device))
        return error;
      blocks = std::min(blocks, units);
    }
    mfma_gemm<G, __half, Layout::rcr, pipeline::compv3<2>, epilogue::none, 1, Persistent, false,
              false><<<blocks, G::kThreads, 0, stream>>>(
        {p.a, p.lda}, {p.b, p.ldb}, p.c, nullptr, p.ldc, p.batch, p.m, p.n, p.k, p.alpha, p.beta);
    return hipGetLastError();
  }
};

template <class... Instances> struct Registry {
  static hipError_t launch(const char* identifier, const GemmArguments& p, hipStream_t stream) {
    hipError_t result = hipErrorInvalidValue;
    (void)((Instances::has(identifier) && (result = Instances::launch(p, stream), true)) || ...);
    return result;
  }
};

// Returns hipErrorInvalidValue if no instance has this identifier.
hipError_t dispatch_gemm(const char* identifier, const GemmArguments& p, hipStream_t stream) {
  using Small = Instance<Shape<16, 16, 16>, Shape<1, 1, 1>, Shape<16, 16, 16>, false>;
  using Wide = Instance<Shape<32, 64, 16>, Shape<1, 2, 1>, Shape<32, 32, 8>, true>;
  return Registry<Small, Wide>::launch(identifier, p, stream);
}
