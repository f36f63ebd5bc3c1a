// GoogleTest cases of host code that works on saxpy's vectors in chunks, on two streams.
#include <gtest/gtest.h>

#include "saxpy.hip"

#define ASSERT_HIP(call) ASSERT_EQ((call), hipSuccess)

namespace {

constexpr int kBlock = 64, kItems = 2, kChunk = 300, kMost = 1000;

class Saxpy : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_HIP(hipHostMalloc(&x, kMost * sizeof(float)));
    ASSERT_HIP(hipHostMalloc(&y, kMost * sizeof(float)));
    for (int i = 0; i < kMost; ++i) x[i] = i, y[i] = 1;
    for (Stage& stage : stages) {
      ASSERT_HIP(hipStreamCreateWithFlags(&stage.stream, hipStreamNonBlocking));
      ASSERT_HIP(hipMalloc(&stage.x, kChunk * sizeof(float)));
      ASSERT_HIP(hipMalloc(&stage.y, kChunk * sizeof(float)));
    }
  }

  void TearDown() override {
    for (Stage& stage : stages) {
      ASSERT_HIP(hipFree(stage.x));
      ASSERT_HIP(hipFree(stage.y));
      ASSERT_HIP(hipStreamDestroy(stage.stream));
    }
    ASSERT_HIP(hipHostFree(x));
    ASSERT_HIP(hipHostFree(y));
  }

  // A stream orders the chunks that share its buffers, so only the end needs a wait.
  void run(float alpha, int n) {
    for (int first = 0; first < n; first += kChunk) {
      auto [stream, device_x, device_y] = stages[first / kChunk % 2];
      int count = n - first < kChunk ? n - first : kChunk;
      int blocks = (count + kBlock * kItems - 1) / (kBlock * kItems);
      size_t bytes = count * sizeof(float);
      ASSERT_HIP(hipMemcpyAsync(device_x, x + first, bytes, hipMemcpyHostToDevice, stream));
      ASSERT_HIP(hipMemcpyAsync(device_y, y + first, bytes, hipMemcpyHostToDevice, stream));
      saxpy<float, kBlock, kItems><<<blocks, kBlock, 0, stream>>>(alpha, device_x, device_y, count);
      ASSERT_HIP(hipGetLastError());
      ASSERT_HIP(hipMemcpyAsync(y + first, device_y, bytes, hipMemcpyDeviceToHost, stream));
    }
    for (Stage& stage : stages) ASSERT_HIP(hipStreamSynchronize(stage.stream));
  }

  struct Stage {
    hipStream_t stream;
    float *x, *y;
  } stages[2] = {};
  float *x = nullptr, *y = nullptr;
};

TEST_F(Saxpy, ReusesItsBuffersForLaterChunks) {
  run(2, kMost);
  for (int i = 0; i < kMost; ++i) ASSERT_EQ(y[i], 2 * i + 1) << "at " << i;
}

TEST_F(Saxpy, LeavesTheRestAlone) {
  run(2, kChunk + 1);
  EXPECT_EQ(y[kChunk], 2 * kChunk + 1);
  EXPECT_EQ(y[kChunk + 1], 1);
}

}  // namespace
