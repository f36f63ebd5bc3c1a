#include <gtest/gtest.h>
#include <hip/hip_runtime.h>
#include <unistd.h>

__global__ void set(int* p, int at) { p[at] = VALUE; }

static int launch(int at, int block = 1) {
  int *out, got = 0;
  hipMalloc(&out, 4), hipMemset(out, 0, 4);
  set<<<1, block>>>(out, at);
  EXPECT_EQ(hipGetLastError(), hipSuccess);
  hipMemcpy(&got, out, 4, hipMemcpyDeviceToHost);
  hipFree(out);
  return got;
}

TEST(Right, Launch) { EXPECT_EQ(launch(0), 7); }
TEST(Right, Skip) { GTEST_SKIP() << "needs eight devices"; }
TEST(Right, DISABLED_Later) { FAIL(); }

template <class T> struct Typed : testing::Test {};
using Types = testing::Types<int, float>;
TYPED_TEST_SUITE(Typed, Types);
TYPED_TEST(Typed, Right) { EXPECT_EQ(sizeof(TypeParam), 4u); }

struct Sized : testing::TestWithParam<int> {};
TEST_P(Sized, Even) { EXPECT_EQ(GetParam() % 2, 0) << "odd <size> \xff"; }
INSTANTIATE_TEST_SUITE_P(Few, Sized, testing::Values(2, 3));

TEST(Wrong, Block) { launch(0, 2048); }
TEST(Wrong, Finding) { launch(1); }
TEST(Wrong, Crash) { abort(); }
TEST(Wrong, Exit) { exit(0); }
TEST(Wrong, AfterwardsExit) {
  atexit([] { _exit(3); });
}
TEST(Slow, Hang) {
  printf("%d\n", getpid());
  if (FILE* file = fopen("pid", "w")) fprintf(file, "%d\n", getpid()), fclose(file);
  while (true) pause();
}

struct WrongSetUp : testing::Test {
  static void SetUpTestSuite() { FAIL() << "no suite"; }
};
TEST_F(WrongSetUp, Case) {}

struct Environment : testing::Environment {
  void SetUp() override {
    if (getenv("SKIP_ALL")) GTEST_SKIP();
  }
};

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  puts("Noise.\n  that looks like a listing");
  if (argc > 1) return atoi(argv[1]);
  testing::AddGlobalTestEnvironment(new Environment);
  return RUN_ALL_TESTS();
}
