// Copies and fills.
#include "hip/api.h"
#include "modules.h"
#include "transfers.h"

namespace pk::standin::hip {
namespace {

const Allocation& variable_of(const void* host_variable) {
  const auto symbol = registered_variables().find(host_variable);
  require(symbol != registered_variables().end(), Error::kInvalidSymbol);
  const Allocation* variable =
      symbol->second.module->variable(symbol->second.name, current_device());
  require(variable, Error::kInvalidSymbol);
  return *variable;
}

void* address_in(const void* symbol, std::size_t offset) {
  return reinterpret_cast<void*>(variable_of(symbol).address + offset);
}

void copy_and_wait(void* to, const void* from, std::size_t size) {
  synchronize({copy(stream_of(nullptr), to, from, {size})});
}

}  // namespace

EXPORT Error hipMemcpy(void* to, const void* from, std::size_t size, int) {
  return call([&] { copy_and_wait(to, from, size); });
}

EXPORT Error hipMemcpyAsync(void* to, const void* from, std::size_t size, int, void* stream) {
  return call([&] { copy(stream_of(stream), to, from, {size}); });
}

EXPORT Error hipMemcpyToSymbol(const void* symbol, const void* from, std::size_t size,
                               std::size_t offset, int) {
  return call([&] { copy_and_wait(address_in(symbol, offset), from, size); });
}

EXPORT Error hipMemcpyFromSymbol(void* to, const void* symbol, std::size_t size, std::size_t offset,
                                 int) {
  return call([&] { copy_and_wait(to, address_in(symbol, offset), size); });
}

EXPORT Error hipMemsetAsync(void* to, int value, std::size_t size, void* stream) {
  return call([&] { fill(stream_of(stream), to, {size}, {char(value)}); });
}

EXPORT Error hipMemset(void* to, int value, std::size_t size) {
  return hipMemsetAsync(to, value, size, nullptr);
}

}  // namespace pk::standin::hip
