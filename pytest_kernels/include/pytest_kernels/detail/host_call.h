// Calls a host function with arguments that are given as bytes. Like signature.h, it includes no
// library header and needs only C++11.
#pragma once

#include <pytest_kernels/detail/signature.h>

namespace pytest_kernels {

// How a parameter is passed. `Given` is the type of the bytes that the caller gives.
template <class P> struct Argument {
  using Given = typename Plain<P>::type;
  static_assert(__is_trivially_copyable(Given),
                "a test can pass only numbers, pointers and plain structs to a host function; name "
                "a function that makes this parameter from those");
  explicit Argument(const void* given) { __builtin_memcpy(bytes, given, sizeof bytes); }
  Given& get() { return *reinterpret_cast<Given*>(bytes); }
  alignas(Given) unsigned char bytes[sizeof(Given)];
};
template <class P> struct Argument<const P&> : Argument<P> {
  using Argument<P>::Argument;
};
template <class P> struct Argument<P&&> : Argument<P> {
  using Argument<P>::Argument;
  P&& get() { return static_cast<P&&>(Argument<P>::get()); }
};
// The function may write through this reference, so the caller gives an address.
template <class P> struct Argument<P&> : Argument<P*> {
  using Argument<P*>::Argument;
  P& get() { return *Argument<P*>::get(); }
};

struct NoResult {};
template <class R> struct Value : Plain<R> {};
template <class R> struct Value<R&> : Plain<R> {};
template <class R, class = void> struct Result {
  using Given = NoResult;
  template <class Caller, class... A> static void store(void*, A&&... arguments) {
    (void)Caller::template pytest_kernels_call<R>(static_cast<A&&>(arguments)...);
  }
};
template <class R>
struct Result<R, typename Only<__is_trivially_copyable(typename Value<R>::type)>::type> {
  using Given = typename Value<R>::type;
  template <class Caller, class... A> static void store(void* result, A&&... arguments) {
    const Given value = Caller::template pytest_kernels_call<R>(static_cast<A&&>(arguments)...);
    __builtin_memcpy(result, &value, sizeof value);
  }
};

template <Word... I> struct Positions {};
template <Word N, Word... I> struct FirstPositions : FirstPositions<N - 1, N - 1, I...> {};
template <Word... I> struct FirstPositions<0, I...> : Positions<I...> {};

template <class Function> struct HostCall;
template <class R, class... P> struct HostCall<R (*)(P...)> {
  // The result is described as if it were the first parameter.
  using Described = void (*)(typename Result<R>::Given, typename Argument<P>::Given...);

  template <class Caller> static void run(void** arguments, void* result) {
    run<Caller>(arguments, result, FirstPositions<sizeof...(P)>());
  }
  template <class Caller, Word... I>
  static void run(void** arguments, void* result, Positions<I...>) {
    (void)arguments;
    Result<R>::template store<Caller>(result, Argument<P>(arguments[I]).get()...);
  }
};
#ifdef __cpp_noexcept_function_type
template <class R, class... P> struct HostCall<R (*)(P...) noexcept> : HostCall<R (*)(P...)> {};
#endif

}  // namespace pytest_kernels

// Generated code comes after the user's macros, so it uses names that they are unlikely to use.
template <class Function>
using pytest_kernels_described = typename pytest_kernels::HostCall<Function>::Described;

template <class Function, class Caller> void pytest_kernels_call(void** arguments, void* result) {
  pytest_kernels::HostCall<Function>::template run<Caller>(arguments, result);
}
