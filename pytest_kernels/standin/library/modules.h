// The program's device code: its modules, and the kernels and variables in them.
#pragma once

#include <set>

#include "allocations.h"

namespace pk::standin {

// A fat binary or a code object. The supervisor reads it when it is first used.
class Module {
 public:
  // `image` must last until the first use. `origin` names its file in messages.
  Module(std::string_view image, std::string origin) : image(image), origin(std::move(origin)) {}

  u32 id();
  // Reads the image now, and allocates the managed variables, which no constructor registers.
  void load();
  // These give null if the module has nothing of that linkage name.
  Kernel* kernel(const std::string& name);
  Allocation* variable(const std::string& name, int device);
  Variables& variables(int device);
  // Whether `kernel` is the one of that name. Nothing is loaded to tell.
  bool has_loaded(const std::string& name, const Kernel& kernel) const;
  // Puts a variable in managed memory, which every device uses.
  Allocation& add_managed(const std::string& name, const void* initial, u64 size);
  // The same for one whose first value is in the device code. It is null if there is no such.
  Allocation* load_managed(const std::string& name);
  // Gives the device's variables their first values again, except for managed ones.
  void reset_variables(int device);
  // The memory of the variables whose addresses the host has asked for.
  std::set<Allocation*> allocations();

 private:
  Allocation& add_managed(const Value& definition);

  std::string_view image;
  std::string origin;
  std::optional<u32> loaded;
  std::map<std::string, std::optional<Kernel>> kernels;
  std::map<std::string, std::optional<LoadedProgram>> definitions;
  std::map<int, Variables> variables_by_device;
};

// A kernel or a variable of a module.
struct Symbol {
  std::shared_ptr<Module> module;
  std::string name;
};

// The symbols by the addresses that stand for them in host code.
std::unordered_map<const void*, Symbol>& registered_kernels();
std::unordered_map<const void*, Symbol>& registered_variables();
// Gives the handle by which a file's constructors know its module. `in_file` is an address in it.
std::shared_ptr<Module>* register_module(std::string_view image, const void* in_file);
// Forgets the symbols of a library that is being unloaded.
void unregister(const Module& module);

// The file whose code or data holds `address`.
std::string file_at(const void* address);

}  // namespace pk::standin
