// Describes a kernel's parameters as constant data, which build/binary/signature.py reads from the
// code object. It includes no library header, so it can precede any source, and needs only C++11.
#pragma once

namespace pytest_kernels {

using Word = unsigned long long;

// These values must match `Kind` in build/binary/signature.py.
enum Kind : Word {
  kOther,
  kBool,
  kSigned,
  kUnsigned,
  kFloat,
  kPointer,
  kConstPointer,
  kArray,
  kStruct
};

// Describes one type. The rows of its parts follow it: a pointee, an element, or `count` members.
struct Row {
  Word kind, size, offset, count;
  const char* spelling;
};

template <Word Count> struct Table {
  Row rows[Count];
};
template <class... T> struct List {};
template <Word N> struct Number {
  static constexpr Word value = N;
};
template <class T> T& lvalue();
template <bool> struct Only {};
template <> struct Only<true> {
  using type = void;
};

template <class T> struct Plain {
  using type = T;
};
template <class T> struct Plain<const T> : Plain<T> {};
template <class T> struct Plain<volatile T> : Plain<T> {};
template <class T> struct Plain<const volatile T> : Plain<T> {};
template <class T> struct Plain<T* __restrict__> : Plain<T*> {};

template <class T> struct Element {
  using type = T;
};
template <class T, Word N> struct Element<T[N]> : Element<T> {};

template <class T> struct PointerKind : Number<kPointer> {};
template <class T> struct PointerKind<const T> : Number<kConstPointer> {};

template <class T, bool = __is_enum(T)> struct NumberKind : Number<kOther> {};
template <class T> struct NumberKind<T, true> : NumberKind<__underlying_type(T)> {};
#define PYTEST_KERNELS_NUMBER(T, kind) \
  template <> struct NumberKind<T, false> : Number<kind> {};
#define PYTEST_KERNELS_INTEGER(T) \
  PYTEST_KERNELS_NUMBER(signed T, kSigned) PYTEST_KERNELS_NUMBER(unsigned T, kUnsigned)
PYTEST_KERNELS_INTEGER(char)
PYTEST_KERNELS_INTEGER(short)
PYTEST_KERNELS_INTEGER(int)
PYTEST_KERNELS_INTEGER(long)
PYTEST_KERNELS_INTEGER(long long)
PYTEST_KERNELS_NUMBER(char, (char(-1) < 0 ? kSigned : kUnsigned))
PYTEST_KERNELS_NUMBER(wchar_t, kSigned)
PYTEST_KERNELS_NUMBER(char16_t, kUnsigned)
PYTEST_KERNELS_NUMBER(char32_t, kUnsigned)
PYTEST_KERNELS_NUMBER(bool, kBool)
PYTEST_KERNELS_NUMBER(float, kFloat)
PYTEST_KERNELS_NUMBER(double, kFloat)

// A pointee may be void or incomplete, so its size is taken only if it is a number.
template <class T, bool = NumberKind<T>::value != kOther> struct PointeeSize : Number<0> {};
template <class T> struct PointeeSize<T, true> : Number<sizeof(T)> {};

template <class T> __host__ __device__ constexpr const char* spell() { return __PRETTY_FUNCTION__; }

template <class T, Word K, Word Size, Word Offset, Word Count = 0> struct Item {
  __host__ __device__ static constexpr Row row() { return {K, Size, Offset, Count, spell<T>()}; }
};

template <class... Lists> struct Join;
template <class... A> struct Join<List<A...>> {
  using type = List<A...>;
};
template <class... A, class... B, class... Rest>
struct Join<List<A...>, List<B...>, Rest...> : Join<List<A..., B...>, Rest...> {};

// `type` lists the items of T, which lies `Offset` bytes into its parent.
template <class T, Word Offset, class = void> struct Items;
template <class T, Word Offset>
using ItemsOf = typename Items<typename Plain<T>::type, Offset>::type;

template <class T, Word Offset, class = void> struct StructItems {
  using type = List<Item<T, NumberKind<T>::value, sizeof(T), Offset>>;
};

template <class T, Word Offset, class> struct Items : StructItems<T, Offset> {};

template <class T, Word Offset> struct Items<T*, Offset> {
  using Pointee = typename Plain<typename Element<T>::type>::type;
  using type = List<Item<T*, PointerKind<T>::value, sizeof(T*), Offset>,
                    Item<Pointee, NumberKind<Pointee>::value, PointeeSize<Pointee>::value, 0>>;
};
template <class T, Word Offset> struct Items<T&, Offset> : Items<T*, Offset> {};

template <class T, Word Offset, class E, Word N>
using ArrayItems = Join<List<Item<T, kArray, sizeof(T), Offset, N>>, ItemsOf<E, 0>>;

template <class E, Word N, Word Offset>
struct Items<E[N], Offset> : ArrayItems<E[N], Offset, E, N> {};

// Vector types such as float4 are described as arrays, since HIP keeps their members in a union.
template <template <class, unsigned> class Vector, class E, unsigned N, Word Offset>
struct Items<Vector<E, N>, Offset, decltype(void(sizeof(typename Vector<E, N>::Native_vec_)))>
    : ArrayItems<Vector<E, N>, Offset, E, N> {};

#ifdef __clang__
template <class E, int N, Word Offset>
struct Items<E __attribute__((ext_vector_type(N))), Offset>
    : ArrayItems<E __attribute__((ext_vector_type(N))), Offset, E, N> {};
#endif

template <class... I> __host__ __device__ constexpr Table<sizeof...(I)> tabulate(List<I...>) {
  return {{I::row()...}};
}

// A parameter that points to a complete struct describes that struct too. Pointers within a struct
// do not, since a struct may point to itself.
template <class P, class = void> struct ParameterItems {
  using type = ItemsOf<P, 0>;
};
#ifndef PYTEST_KERNELS_OPAQUE_POINTEES
// Finding members takes the compiler a step for each byte, so a larger struct has only a size.
constexpr Word kLargestPointee = 4096;
template <class T, bool = (sizeof(T) <= kLargestPointee)> struct PointeeItems : Items<T, 0> {};
template <class T> struct PointeeItems<T, false> {
  using type = List<Item<T, kOther, sizeof(T), 0>>;
};
template <class T, bool = __is_class(T) || __is_union(T), class = void> struct IsComplete {};
template <class T> struct IsComplete<T, true, decltype(void(sizeof(T)))> : Only<true> {};
template <class T>
struct ParameterItems<T*, typename IsComplete<T>::type>
    : Join<List<Item<T*, PointerKind<T>::value, sizeof(T*), 0>>,
           typename PointeeItems<typename Plain<T>::type>::type> {};
#endif

// The parameters are described as the members of one struct.
template <class Kernel> struct Signature;
template <class... P>
struct Signature<void (*)(P...)> : Join<List<Item<void, kStruct, 0, 0, sizeof...(P)>>,
                                        typename ParameterItems<typename Plain<P>::type>::type...> {
};
#ifdef __cpp_noexcept_function_type
template <class... P> struct Signature<void (*)(P...) noexcept> : Signature<void (*)(P...)> {};
#endif

// A variable is described as the pointee of its address.
template <class T>
struct Signature<T*> : Join<List<Item<void, PointerKind<T>::value, 0, 0>>, ItemsOf<T, 0>> {};

}  // namespace pytest_kernels

#if __cplusplus >= 201703L && !defined(PYTEST_KERNELS_OPAQUE_STRUCTS)
#include <pytest_kernels/detail/members.h>
#endif

// Generated code comes after the user's macros, so it calls a name that they are unlikely to use.
template <class Kernel>
__host__ __device__ constexpr auto pytest_kernels_describe()
    -> decltype(pytest_kernels::tabulate(typename pytest_kernels::Signature<Kernel>::type())) {
  return pytest_kernels::tabulate(typename pytest_kernels::Signature<Kernel>::type());
}
