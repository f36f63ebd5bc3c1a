// The calls by which a program's constructors register its device code.
#include "hip/registration.h"

#include <elf.h>

#include <fstream>

#include "api.h"
#include "modules.h"
#include "ops/small_floats.h"
#include "supervisor.h"
#include "watch/faults.h"

namespace pk::standin::hip {
namespace {

constexpr std::string_view kBundle = "__CLANG_OFFLOAD_BUNDLE__", kCompressed = "CCOB";

using Handle = std::shared_ptr<Module>*;

struct FatBinaryWrapper {
  u32 magic, version;
  const void* image;
};

bool starts_with(const u8* bytes, std::string_view magic) {
  return !std::strncmp(reinterpret_cast<const char*>(bytes), magic.data(), magic.size());
}

// The bytes from `start` to the end of its mapping.
u64 mapped_size(const u8* start) {
  const auto address = reinterpret_cast<u64>(start);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    const u64 end = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
    if (address < end) return end - address;
  }
  return 0;
}

u64 compressed_size(const u8* image) {
  const u16 version = read_as<u16>(image + 4);
  if (version >= 2) return version == 2 ? read_as<u32>(image + 8) : read_as<u64>(image + 8);
  // Version 1 has only the uncompressed size. The supervisor ignores what follows the bundle.
  return std::min(2 * u64(read_as<u32>(image + 8)) + 64, mapped_size(image));
}

// See "Clang Offload Bundler" in clang's documentation.
u64 image_size(const u8* image) {
  if (starts_with(image, ELFMAG)) {
    const auto header = read_as<Elf64_Ehdr>(image);
    return header.e_shoff + header.e_shnum * header.e_shentsize;
  }
  if (starts_with(image, kCompressed)) return compressed_size(image);
  if (!starts_with(image, kBundle)) return 0;
  u64 at = kBundle.size() + 8, end = 0;
  for (u64 count = read_as<u64>(image + kBundle.size()); count--;) {
    const auto [offset, size, name_size] = read_as<std::array<u64, 3>>(image + at);
    at += 24 + name_size;
    end = std::max(end, offset + size);
  }
  return std::max(at, end);
}

}  // namespace

bool is_image(std::string_view bytes) {
  const auto has = [&](std::string_view magic) { return bytes.substr(0, magic.size()) == magic; };
  return has(ELFMAG) || has(kBundle) || has(kCompressed);
}

std::string_view image_at(const void* start) {
  return {static_cast<const char*>(start), image_size(static_cast<const u8*>(start))};
}

EXPORT Handle __hipRegisterFatBinary(const FatBinaryWrapper* wrapper) {
  // This is before `main`, and so before any thread can have blocked the signals.
  handle_faults();
  Lock lock;
  return register_module(image_at(wrapper->image), wrapper);
}

EXPORT void __hipUnregisterFatBinary(Handle module) {
  Lock lock;
  unregister(**module);
  delete module;
}

// Each file that instantiates a template registers its kernel, and the first one counts.
EXPORT void __hipRegisterFunction(Handle module, const void* host_function, const char*,
                                  const char* name) {
  Lock lock;
  registered_kernels().try_emplace(host_function, Symbol{*module, name});
}

EXPORT void __hipRegisterVar(Handle module, const void* host_variable, const char*,
                             const char* name) {
  Lock lock;
  registered_variables().try_emplace(host_variable, Symbol{*module, name});
}

EXPORT void __hipRegisterManagedVar(Handle module, void** pointer, const void* initial,
                                    const char* name, std::size_t size) {
  Lock lock;
  const Allocation& allocation = (*module)->add_managed(name, initial, size);
  *pointer = reinterpret_cast<void*>(allocation.address);
  registered_variables().try_emplace(*pointer, Symbol{*module, name});
}

// A program that only declares a texture or a surface can run. It stops when it uses one.
EXPORT void __hipRegisterTexture() {}
EXPORT void __hipRegisterSurface() {}

// Host code that older compilers built converts `_Float16` through these, which HIP provides.
EXPORT float __gnu_h2f_ieee(u16 half) { return from_half(half); }
EXPORT u16 __gnu_f2h_ieee(float value) { return to_half(value); }

}  // namespace pk::standin::hip
