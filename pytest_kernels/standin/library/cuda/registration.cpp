// The calls by which a program's constructors register its device code, as nvcc writes them.
#include <deque>

#include "cuda/api.h"
#include "modules.h"
#include "supervisor.h"
#include "watch/faults.h"

namespace pk::standin::cuda {
namespace {

using Handle = std::shared_ptr<Module>*;

// `__fatBinC_Wrapper_t` of fatbinary_section.h.
struct FatBinaryWrapper {
  u32 magic, version;
  const u8* image;
  // After a link of relocatable code, these are its inputs, which alone hold PTX. Null ends them.
  const u8* const* linked;
};
constexpr u32 kLinkedVersion = 2;

std::string_view image_at(const u8* start) {
  return {reinterpret_cast<const char*>(start), read_as<u16>(start + 6) + read_as<u64>(start + 8)};
}

std::string_view images_of(const FatBinaryWrapper& wrapper) {
  if (wrapper.version != kLinkedVersion || !wrapper.linked) return image_at(wrapper.image);
  static auto& kept = *new std::deque<std::string>;
  std::string& all = kept.emplace_back(image_at(wrapper.image));
  for (const u8* const* each = wrapper.linked; *each; ++each) all += image_at(*each);
  return all;
}

}  // namespace

EXPORT Handle __cudaRegisterFatBinary(const FatBinaryWrapper* wrapper) {
  handle_faults();
  Lock lock;
  return register_module(images_of(*wrapper), wrapper);
}

EXPORT void __cudaRegisterFatBinaryEnd(Handle) {}

EXPORT void __cudaRegisterManagedVar(Handle module, void** pointer, const char*, const char* name) {
  Lock lock;
  const Allocation* const allocation = (*module)->load_managed(name);
  if (!allocation)
    not_emulated(std::string("the managed variable `") + name + "`, which has no PTX");
  *pointer = reinterpret_cast<void*>(allocation->address);
  registered_variables().try_emplace(*pointer, Symbol{*module, name});
}

// Host code calls this before it uses a managed variable, which exists by then.
EXPORT char __cudaInitModule(Handle) { return true; }

}  // namespace pk::standin::cuda
