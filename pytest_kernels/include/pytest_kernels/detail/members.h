// Finds a struct's members and their offsets with structured bindings. Part of signature.h.
#pragma once

namespace pytest_kernels {

constexpr Word kMostMembers = 64;

// A member's offset is that of the byte which shares its address.
template <class T> union Overlay {
  char bytes[sizeof(T)];
  T value;
};
// `overlay` is never defined. Only its addresses are compared, so T need not be a literal type.
template <class T> struct OverlayOf {
  static Overlay<T> overlay;
};

template <class... M> struct Members {
  Word offsets[sizeof...(M)];
  bool found;
};

template <class T, class... M>
__host__ __device__ constexpr Members<M...> locate(const Overlay<T>& overlay, const M&... members) {
  Members<M...> result{};
  const volatile void* addresses[] = {(const volatile void*)__builtin_addressof(members)...};
  Word offset = 0;
  for (Word i = 0; i < sizeof...(M); ++i) {
    while (offset < sizeof(T) && addresses[i] != overlay.bytes + offset) ++offset;
    result.offsets[i] = offset;
  }
  result.found = offset < sizeof(T);
  return result;
}

template <Word Count> struct Binding {};

#ifdef __clang__
// In a statement expression, a binding of the wrong length is a substitution failure, not an error.
#define PYTEST_KERNELS_FITS(...)               \
  __host__ __device__ static auto fits() {     \
    return [](auto* value) -> decltype(void(({ \
             auto& [__VA_ARGS__] = *value;     \
             0;                                \
           }))) {};                            \
  }
#else
#define PYTEST_KERNELS_FITS(...)
#endif

#define PYTEST_KERNELS_BINDING(count, ...)                                \
  template <> struct Binding<count> {                                     \
    PYTEST_KERNELS_FITS(__VA_ARGS__)                                      \
    template <class T> __host__ __device__ static constexpr auto bind() { \
      auto& overlay = OverlayOf<T>::overlay;                              \
      auto& [__VA_ARGS__] = overlay.value;                                \
      return locate(overlay, __VA_ARGS__);                                \
    }                                                                     \
  };
#define PYTEST_KERNELS_EIGHT(m) m##1, m##2, m##3, m##4, m##5, m##6, m##7, m##8
// Defines Binding<base + 1> to Binding<base + 8>. The variadic arguments are `base` + 1 names.
#define PYTEST_KERNELS_BINDINGS(base, ...)                              \
  PYTEST_KERNELS_BINDING(base + 1, __VA_ARGS__)                         \
  PYTEST_KERNELS_BINDING(base + 2, __VA_ARGS__, z2)                     \
  PYTEST_KERNELS_BINDING(base + 3, __VA_ARGS__, z2, z3)                 \
  PYTEST_KERNELS_BINDING(base + 4, __VA_ARGS__, z2, z3, z4)             \
  PYTEST_KERNELS_BINDING(base + 5, __VA_ARGS__, z2, z3, z4, z5)         \
  PYTEST_KERNELS_BINDING(base + 6, __VA_ARGS__, z2, z3, z4, z5, z6)     \
  PYTEST_KERNELS_BINDING(base + 7, __VA_ARGS__, z2, z3, z4, z5, z6, z7) \
  PYTEST_KERNELS_BINDING(base + 8, __VA_ARGS__, z2, z3, z4, z5, z6, z7, z8)
#define PYTEST_KERNELS_BINDINGS_16(base, m, ...) \
  PYTEST_KERNELS_BINDINGS(base, __VA_ARGS__)     \
  PYTEST_KERNELS_BINDINGS(base + 8, __VA_ARGS__, PYTEST_KERNELS_EIGHT(m))
#define PYTEST_KERNELS_BINDINGS_32(base, m, ...)                                       \
  PYTEST_KERNELS_BINDINGS_16(base, m##a, __VA_ARGS__)                                  \
  PYTEST_KERNELS_BINDINGS_16(base + 16, m##b, __VA_ARGS__, PYTEST_KERNELS_EIGHT(m##c), \
                             PYTEST_KERNELS_EIGHT(m##d))
PYTEST_KERNELS_BINDINGS_32(0, a, z1)
PYTEST_KERNELS_BINDINGS_32(32, b, z1, PYTEST_KERNELS_EIGHT(c), PYTEST_KERNELS_EIGHT(d),
                           PYTEST_KERNELS_EIGHT(e), PYTEST_KERNELS_EIGHT(f))

template <Word... I> struct Indices {};
template <Word N, Word... I> struct Upto : Upto<N - 1, N - 1, I...> {};
template <Word... I> struct Upto<0, I...> {
  using type = Indices<I...>;
};

// The number of T's members, or 0 where they cannot be bound.
#ifdef __clang__
template <class T, Word N = 1, class = void> struct Fitting : Fitting<T, N + 1> {};
template <class T, Word N>
struct Fitting<T, N, decltype(Binding<N>::fits()(static_cast<T*>(nullptr)))> : Number<N> {};
template <class T> struct Fitting<T, kMostMembers + 1> : Number<0> {};
// Clang 15 crashes on a statement expression unless it is instantiated inside a function.
template <class T> __host__ __device__ auto count_members() { return Number<Fitting<T>::value>(); }
template <class T> struct MemberCount : decltype(count_members<T>()) {};
#else
// Other compilers can count only an aggregate's members: it takes one braced initialiser for each.
template <Word> struct Anything {
  template <class T> __host__ __device__ operator T() const;
};
template <class T, Word... I>
auto takes(Indices<I...>) -> decltype(void(T{{Anything<I>()}...}), Number<1>());
template <class T> Number<0> takes(...);
template <class T, Word... N> __host__ __device__ constexpr Word most_taken(Indices<N...>) {
  Word most = 0;
  ((most = decltype(takes<T>(typename Upto<N>::type()))::value ? N : most), ...);
  return __is_aggregate(T) && most <= kMostMembers ? most : 0;
}
template <class T>
struct MemberCount : Number<most_taken<T>(typename Upto<kMostMembers + 2>::type())> {};
template <> struct MemberCount<dim3> : Number<3> {};
#endif

template <class T> struct Layout {
  static constexpr auto members = Binding<MemberCount<T>::value>::template bind<T>();
};

template <class T, bool = __is_class(T) && !__is_polymorphic(T)> struct Bindable : Number<0> {};
template <class T> struct Bindable<T, true> : MemberCount<T> {};

// Whether T's members have known offsets. A bit-field has none: binding it reads it, which is not a
// constant expression.
template <class T, class = void> struct Located : Number<0> {};
template <class T>
struct Located<T, typename Only<Binding<Bindable<T>::value>::template bind<T>().found>::type>
    : Number<1> {};

template <class T, Word Offset, class M, class I> struct MemberItems;
template <class T, Word Offset, class... M, Word... I>
struct MemberItems<T, Offset, const Members<M...>, Indices<I...>>
    : Join<List<Item<T, kStruct, sizeof(T), Offset, sizeof...(M)>>,
           ItemsOf<M, Layout<T>::members.offsets[I]>...> {};

template <class T, Word Offset>
struct StructItems<T, Offset, typename Only<Located<T>::value != 0>::type>
    : MemberItems<T, Offset, decltype(Layout<T>::members),
                  typename Upto<MemberCount<T>::value>::type> {};

}  // namespace pytest_kernels
