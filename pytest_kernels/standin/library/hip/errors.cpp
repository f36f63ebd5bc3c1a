// The last error of each thread.
#include <link.h>

#include "hip/api.h"
#include "launches.h"

namespace pk::standin::hip {
namespace {

thread_local Error last_error = Error::kSuccess;

int find_needed_version(dl_phdr_info* file, std::size_t, void*) {
  constexpr std::string_view kPrefix = "libamdhip64.so.";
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
      if (name.substr(0, kPrefix.size()) == kPrefix) return std::atoi(name.data() + kPrefix.size());
    }
  }
  return 0;
}

}  // namespace

int linked_version() {
  constexpr int kNewest = 7;
  static const int version = dl_iterate_phdr(find_needed_version, nullptr);
  return version ? version : kNewest;
}

// Before HIP 7, every call replaces the last error, even with success.
Error finish_call(Error error) {
  if (linked_version() >= 7 && (error == Error::kSuccess || error == Error::kNotReady))
    return error;
  if (error == Error::kSuccess) note_error_lost();
  return last_error = error;
}

EXPORT Error hipPeekAtLastError() {
  Lock lock;
  note_error_read();
  return last_error;
}

EXPORT Error hipGetLastError() {
  Lock lock;
  note_error_read();
  return std::exchange(last_error, Error::kSuccess);
}

}  // namespace pk::standin::hip
