// The calls by which a program's constructors register its device code.
#include "hip/registration.h"

#include <elf.h>

#include "hip/api.h"
#include "host_memory.h"
#include "modules.h"

namespace pk::standin::hip {
namespace {

using Handle = std::shared_ptr<Module>*;

struct FatBinaryWrapper {
  u32 magic, version;
  const void* image;
};

bool starts_with(const u8* bytes, std::string_view magic) {
  return !std::strncmp(reinterpret_cast<const char*>(bytes), magic.data(), magic.size());
}

// See "Clang Offload Bundler" in clang's documentation.
u64 image_size(const u8* image) {
  constexpr std::string_view kBundle = "__CLANG_OFFLOAD_BUNDLE__";
  if (starts_with(image, ELFMAG)) {
    const auto header = read_as<Elf64_Ehdr>(image);
    return header.e_shoff + header.e_shnum * header.e_shentsize;
  }
  if (starts_with(image, "CCOB")) {
    const u16 version = read_as<u16>(image + 4);
    return version >= 3 ? read_as<u64>(image + 8) : version == 2 ? read_as<u32>(image + 8) : 8;
  }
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

std::string_view image_at(const void* start) {
  return {static_cast<const char*>(start), image_size(static_cast<const u8*>(start))};
}

EXPORT Handle __hipRegisterFatBinary(const FatBinaryWrapper* wrapper) {
  return new std::shared_ptr(std::make_shared<Module>(image_at(wrapper->image), file_at(wrapper)));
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
  const Allocation& allocation = allocate(Allocation::kManaged, size);
  machine().buffers[allocation.label].name = name;
  machine().buffers[allocation.label].is_variable = true;
  write_host(allocation.address, initial, size);
  (*module)->bind(name, allocation);
  *pointer = reinterpret_cast<void*>(allocation.address);
  registered_variables().try_emplace(*pointer, Symbol{*module, name});
}

}  // namespace pk::standin::hip
