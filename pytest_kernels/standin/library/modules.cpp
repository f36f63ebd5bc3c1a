#include "modules.h"

#include <dlfcn.h>

#include "call_sites.h"
#include "host_memory.h"
#include "supervisor.h"

namespace pk::standin {

u32 Module::id() {
  if (!loaded) loaded = ask("load_module", Value::bytes(image), origin).as<u32>();
  return *loaded;
}

void Module::load() {
  for (const Value& definition : ask("load_managed_variables", id())) add_managed(definition);
}

Allocation* Module::load_managed(const std::string& name) {
  const Value definition = ask("load_variable", id(), name);
  return definition.is_nil() ? nullptr : &add_managed(definition);
}

Allocation& Module::add_managed(const Value& definition) {
  Variable variable = LoadedProgram(definition.text()).variables.at(0);
  if (!variable.pointers.empty()) not_emulated("a managed variable that starts as an address");
  variable.initial.resize(variable.size);
  return add_managed(variable.name, variable.initial.data(), variable.size);
}

void Module::reset_variables(int device) {
  for (const auto& [name, region] : std::exchange(variables(device), {}).bound) {
    Allocation& allocation = *allocation_at(region->base);
    if (allocation.kind == Allocation::kManaged)
      variables(device).bound[name] = region;
    else
      release(allocation, call_site());
  }
}

Kernel* Module::kernel(const std::string& name) {
  const auto [entry, is_new] = kernels.try_emplace(name);
  if (is_new)
    if (const Value found = ask("load_kernel", id(), name); !found.is_nil())
      entry->second.emplace(found);
  return entry->second ? &*entry->second : nullptr;
}

bool Module::has_loaded(const std::string& name, const Kernel& kernel) const {
  const auto entry = kernels.find(name);
  return entry != kernels.end() && entry->second && &*entry->second == &kernel;
}

Allocation* Module::variable(const std::string& name, int device) {
  auto& bound = variables(device).bound;
  if (bound.count(name)) return allocation_at(bound[name]->base);
  const auto [entry, is_new] = definitions.try_emplace(name);
  if (is_new)
    if (const Value found = ask("load_variable", id(), name); !found.is_nil())
      entry->second.emplace(found.text());
  if (!entry->second) return nullptr;
  // From now on every form of every kernel uses this buffer, whatever it takes the contents for.
  const auto region = bound[name] = machine().variable(variables(device), *entry->second, 0);
  Allocation& allocation = track(region, Allocation::kVariable);
  allocation.device = device;
  return &allocation;
}

Variables& Module::variables(int device) { return variables_by_device[device]; }

Allocation& Module::add_managed(const std::string& name, const void* initial, u64 size) {
  Allocation& allocation = allocate(Allocation::kManaged, size);
  machine().buffers[allocation.label].name = name;
  machine().buffers[allocation.label].is_variable = true;
  write_host(allocation.address, initial, size);
  for (int device = 0; device < settings().devices; ++device)
    variables(device).bound[name] = allocation.region;
  return allocation;
}

std::set<Allocation*> Module::allocations() {
  std::set<Allocation*> all;
  for (const auto& [device, variables] : variables_by_device)
    for (const auto& [name, region] : variables.bound) all.insert(allocation_at(region->base));
  return all;
}

std::unordered_map<const void*, Symbol>& registered_kernels() {
  static auto& all = *new std::unordered_map<const void*, Symbol>;
  return all;
}

std::unordered_map<const void*, Symbol>& registered_variables() {
  static auto& all = *new std::unordered_map<const void*, Symbol>;
  return all;
}

std::shared_ptr<Module>* register_module(std::string_view image, const void* in_file) {
  // The supervisor can then tell a program that makes no call from one that misses this runtime.
  settings();
  return new std::shared_ptr(std::make_shared<Module>(image, file_at(in_file)));
}

void unregister(const Module& module) {
  for (auto* symbols : {&registered_kernels(), &registered_variables()})
    for (auto entry = symbols->begin(); entry != symbols->end();)
      entry = entry->second.module.get() == &module ? symbols->erase(entry) : std::next(entry);
}

std::string file_at(const void* address) {
  Dl_info info;
  return dladdr(address, &info) && info.dli_fname ? info.dli_fname : "the program";
}

}  // namespace pk::standin
