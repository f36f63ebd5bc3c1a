// The probes that coverage inserts into a copy of the user's code. Only the emulator runs them.
// Every name has our prefix, because the user's macros are already defined.
#pragma once
#pragma GCC system_header

#define PYTEST_KERNELS_INLINE __attribute__((__always_inline__, host, device)) inline

#ifndef __NVCC__
extern "C" __attribute__((device, __nomerge__)) void pytest_kernels_reached(int, int);
#endif

// Marks the probe if the value is true, and the next probe if it is false.
template <int pytest_kernels_n>
PYTEST_KERNELS_INLINE bool pytest_kernels_mark(bool pytest_kernels_v) {
#ifdef __NVCC__
  asm volatile("pytest_kernels_reached %0, %1;" ::"n"(pytest_kernels_n), "r"(+pytest_kernels_v));
#else
  pytest_kernels_reached(pytest_kernels_n, pytest_kernels_v);
#endif
  return pytest_kernels_v;
}

template <int pytest_kernels_n>
PYTEST_KERNELS_INLINE constexpr bool pytest_kernels_branch(bool pytest_kernels_v) {
  return __builtin_is_constant_evaluated()
             ? pytest_kernels_v
             : pytest_kernels_mark<pytest_kernels_n>(pytest_kernels_v);
}

// Returns false, so that `if (probe) {} else` can precede a statement that has no braces.
template <int pytest_kernels_n> PYTEST_KERNELS_INLINE constexpr bool pytest_kernels_probe() {
  return !pytest_kernels_branch<pytest_kernels_n>(true);
}

template <int pytest_kernels_n, class pytest_kernels_T>
PYTEST_KERNELS_INLINE constexpr auto pytest_kernels_test(pytest_kernels_T& pytest_kernels_v, int)
    -> decltype(static_cast<bool>(pytest_kernels_v)) {
  return pytest_kernels_branch<pytest_kernels_n>(static_cast<bool>(pytest_kernels_v));
}

// A vector, or a class with its own `&&`, does not branch, so neither outcome may count as missed.
template <int pytest_kernels_n, class pytest_kernels_T>
PYTEST_KERNELS_INLINE constexpr bool pytest_kernels_test(pytest_kernels_T&, long) {
  return pytest_kernels_probe<pytest_kernels_n>() || pytest_kernels_probe<pytest_kernels_n + 1>();
}

// For an operand of `&&`, `||` or `?:`, whose type must be kept.
template <int pytest_kernels_n, class pytest_kernels_T>
PYTEST_KERNELS_INLINE constexpr pytest_kernels_T pytest_kernels_operand(
    pytest_kernels_T pytest_kernels_v) {
  return void(pytest_kernels_test<pytest_kernels_n>(pytest_kernels_v, 0)), pytest_kernels_v;
}
