#include <hip/hip_runtime.h>

// This many neighbouring lanes share a query, and each keeps a slice of its dimensions.
constexpr int Lanes = 4;

// o = softmax(scale · q @ kᵀ) @ v, on tensors of (batch, head, position, Dim), without ever holding
// a whole row of scores. A block handles `Queries` queries of one head, and loops over the keys
// `Keys` at a time. The grid has a block for each query tile of each head of each batch, all along
// x, because some GPUs allow only 65,535 blocks along y and z.
template <class T, int Dim, int Queries, int Keys>
__global__ void __launch_bounds__(Queries* Lanes)
    attention(const T* q, const T* k, const T* v, T* o, int heads, int kv_heads, int seq_q,
              int seq_k, float scale, bool causal) {
  static_assert(Dim % Lanes == 0, "a query's lanes take equal slices");
  constexpr int Slice = Dim / Lanes;
  __shared__ float k_tile[Keys][Dim], v_tile[Keys][Dim];

  unsigned tiles = (seq_q + Queries - 1) / Queries;
  size_t head = blockIdx.x / tiles;
  size_t kv_head = head / (heads / kv_heads);
  k += kv_head * seq_k * Dim;
  v += kv_head * seq_k * Dim;
  int first_query = blockIdx.x % tiles * Queries, query = first_query + threadIdx.x / Lanes;
  int first_dim = threadIdx.x % Lanes * Slice;
  // Lanes past the last query repeat it, because they must still load tiles and reach the barriers.
  size_t mine = (head * seq_q + min(query, seq_q - 1)) * Dim + first_dim;

  // mutate: equivalent `total = 1`: the first tile rescales it by exp(-Inf)
  float q_slice[Slice], acc[Slice] = {}, top = -INFINITY, total = 0;
  for (int d = 0; d < Slice; ++d) q_slice[d] = scale * float(q[mine + d]);

  int my_keys = causal ? min(seq_k, query + 1) : seq_k;
  // mutate: equivalent `= false`, `max(`, `min(seq_q`: they add or drop only masked keys
  // mutate: equivalent `, query + Q`: so does this, and no barrier follows the loop
  int block_keys = causal ? min(seq_k, first_query + Queries) : seq_k;
  // mutate: equivalent `<= block_keys`: one more tile holds only masked keys
  for (int first_key = 0; first_key < block_keys; first_key += Keys) {
    // mutate: equivalent `Queries + Lanes`, `Keys * Lanes`: a shorter stride repeats stores
    for (int i = threadIdx.x; i < Keys * Dim; i += Queries * Lanes) {
      size_t at = size_t(first_key) * Dim + i;
      bool inside = first_key + i / Dim < seq_k;
      // mutate: equivalent constant: a key past the end is masked
      k_tile[i / Dim][i % Dim] = inside ? float(k[at]) : 0.f;
      // mutate: equivalent constant: a value past the end has a weight of 0
      v_tile[i / Dim][i % Dim] = inside ? float(v[at]) : 0.f;
    }
    __syncthreads();

    // Every query sees the first key, so `top` is finite from the first tile on.
    float scores[Keys], old_top = top;
    for (int key = 0; key < Keys; ++key) {
      // mutate: equivalent constant: adding the same to every score leaves their softmax
      float score = 0;
      for (int d = 0; d < Slice; ++d) score += q_slice[d] * k_tile[key][first_dim + d];
      // mutate: equivalent `warpSize / 2`: a query's lanes lie within half a wave
      for (int mask = Lanes / 2; mask > 0; mask /= 2) score += __shfl_xor(score, mask);
      scores[key] = first_key + key < my_keys ? score : -INFINITY;
      top = fmaxf(top, scores[key]);
    }

    // The sums so far are relative to the old maximum, so they are rescaled to the new one.
    float rescale = __expf(old_top - top);
    total *= rescale;
    for (int d = 0; d < Slice; ++d) acc[d] *= rescale;
    for (int key = 0; key < Keys; ++key) {
      float weight = __expf(scores[key] - top);
      total += weight;
      for (int d = 0; d < Slice; ++d) acc[d] += weight * v_tile[key][first_dim + d];
    }
    __syncthreads();
  }

  if (query >= seq_q) return;
  for (int d = 0; d < Slice; ++d) o[mine + d] = T(total == 0 ? 0.f : acc[d] / total);
}
