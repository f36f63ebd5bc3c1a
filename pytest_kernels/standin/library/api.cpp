#include "api.h"

#include <link.h>

#include "launches.h"

namespace pk::standin {
namespace {

int find_needed_version(dl_phdr_info* file, std::size_t, void* start) {
  const std::string& prefix = *static_cast<std::string*>(start);
  for (const auto* header = file->dlpi_phdr; header < file->dlpi_phdr + file->dlpi_phnum;
       ++header) {
    if (header->p_type != PT_DYNAMIC) continue;
    const auto* const first = reinterpret_cast<const ElfW(Dyn)*>(file->dlpi_addr + header->p_vaddr);
    const char* strings = nullptr;
    for (const auto* entry = first; entry->d_tag != DT_NULL; ++entry)
      if (entry->d_tag == DT_STRTAB) strings = reinterpret_cast<const char*>(entry->d_un.d_ptr);
    for (const auto* entry = first; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag != DT_NEEDED) continue;
      const std::string_view name = strings + entry->d_un.d_val;
      if (name.substr(0, prefix.size()) == prefix) return std::atoi(name.data() + prefix.size());
    }
  }
  return 0;
}

}  // namespace

int needed_version(std::string_view library) {
  std::string prefix = std::string(library) + ".so.";
  return dl_iterate_phdr(find_needed_version, &prefix);
}

int linked_version() {
  constexpr int kNewest = 7;
  static const int version = needed_version("libamdhip64");
  return version ? version : kNewest;
}

Error& last_error() {
  thread_local Error error = Error::kSuccess;
  return error;
}

Error& last_result() {
  thread_local Error error = Error::kSuccess;
  return error;
}

Error run_call(void (*run)(void*), void* body) {
  Lock lock;
  Error error = Error::kSuccess;
  try {
    run(body);
  } catch (Error thrown) {
    error = thrown;
  } catch (const std::bad_alloc&) {
    error = Error::kOutOfMemory;
  }
  last_result() = error;
  // Before HIP 7, every call replaces the last error, even with success.
  if (linked_version() >= 7 && (error == Error::kSuccess || error == Error::kNotReady))
    return error;
  if (error == Error::kSuccess) note_error_lost();
  return last_error() = error;
}

void* per_thread(void* handle) {
  return handle ? handle : reinterpret_cast<void*>(kPerThreadStream);
}

Stream& stream_of(const void* handle, Error in_hip) {
  const auto number = reinterpret_cast<std::uintptr_t>(handle);
  if (number <= kLegacyStream) return null_stream(current_device());
  if (number == kPerThreadStream) return per_thread_stream(current_device());
  Stream* const stream = find_stream(handle);
  require(stream, is_cuda() ? Error::kInvalidHandle : in_hip);
  return *stream;
}

}  // namespace pk::standin
