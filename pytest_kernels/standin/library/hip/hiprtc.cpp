// hiprtc. The supervisor compiles; the rules are those of hipamd/src/hiprtc in ROCm/clr.
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include "api.h"
#include "supervisor.h"

namespace pk::standin::hip {
namespace {

enum class Result {
  kSuccess = 0,
  kInvalidInput = 3,
  kInvalidProgram = 4,
  kCompilation = 6,
  kNameExpressionNotValid = 10,
};

struct RuntimeProgram {
  std::string name, source, log, code;
  std::map<std::string, std::string> headers;
  // The linkage name of each name expression, which is empty until the program is compiled.
  std::map<std::string, std::string> lowered;
};

std::map<const void*, std::unique_ptr<RuntimeProgram>>& programs() {
  static auto& all = *new std::map<const void*, std::unique_ptr<RuntimeProgram>>;
  return all;
}

void expect(bool condition, Result otherwise = Result::kInvalidInput) {
  if (!condition) throw otherwise;
}

// Runs the body of a function of hiprtc, which leaves HIP's last error alone.
template <class F> Result call_rtc(F body) {
  Lock lock;
  try {
    body();
  } catch (Result result) {
    return result;
  }
  return Result::kSuccess;
}

RuntimeProgram& program_of(const void* handle) {
  const auto entry = programs().find(handle);
  expect(entry != programs().end(), Result::kInvalidProgram);
  return *entry->second;
}

bool has_text(const char* text) { return text && *text; }

// `&kernel` and `kernel` are the same expression.
std::string expression_of(const char* text) {
  expect(has_text(text));
  return text + (*text == '&');
}

Value options_of(int count, const char* const* options) {
  const char* const appended = std::getenv("HIPRTC_COMPILE_OPTIONS_APPEND");
  std::istringstream words(appended ? appended : "");
  Value all = Value::list();
  for (std::string word; words >> word;) all.append(Value::bytes(word));
  for (int n = 0; n < count; ++n) {
    expect(options && options[n]);
    all.append(Value::bytes(options[n]));
  }
  return all;
}

void compile(RuntimeProgram& program, const Value& options) {
  Value headers = Value::list(), expressions = Value::list();
  for (const auto& [name, text] : program.headers)
    headers.append(list(Value::bytes(name), Value::bytes(text)));
  for (const auto& entry : program.lowered) expressions.append(Value::bytes(entry.first));
  char folder[PATH_MAX];
  const Value answer = ask(
      "compile_source", Value::bytes(program.name), Value::bytes(program.source),
      Value::bytes(getcwd(folder, sizeof folder) ? folder : "/"), headers, options, expressions);
  program.log = answer.at(0).text();
  program.code = answer.at(1).text();
  expect(!program.code.empty(), Result::kCompilation);
  auto name = answer.at(2).begin();
  for (auto& entry : program.lowered) entry.second = name++->text();
}

// As in hiprtc, neither the log nor the code ends with a null character.
Result give_size(const void* handle, std::string RuntimeProgram::* part, std::size_t* size) {
  return call_rtc([&] {
    expect(size);
    *size = (program_of(handle).*part).size();
  });
}

Result give_bytes(const void* handle, std::string RuntimeProgram::* part, char* to) {
  return call_rtc([&] {
    expect(to);
    (program_of(handle).*part).copy(to, std::string::npos);
  });
}

}  // namespace

EXPORT Result hiprtcCreateProgram(void** handle, const char* source, const char* name, int count,
                                  const char* const* headers, const char* const* header_names) {
  return call_rtc([&] {
    expect(handle, Result::kInvalidProgram);
    expect(has_text(source) && count >= 0 && (!count || (headers && header_names)));
    auto program = std::make_unique<RuntimeProgram>();
    program->name = name ? name : "";
    program->source = source;
    for (int n = 0; n < count; ++n) {
      expect(has_text(headers[n]) && has_text(header_names[n]));
      program->headers[header_names[n]] = headers[n];
    }
    *handle = program.get();
    programs()[*handle] = std::move(program);
  });
}

EXPORT Result hiprtcDestroyProgram(void** handle) {
  return call_rtc([&] {
    expect(handle);
    expect(!*handle || programs().erase(*handle), Result::kInvalidProgram);
  });
}

EXPORT Result hiprtcAddNameExpression(void* handle, const char* expression) {
  return call_rtc([&] { program_of(handle).lowered.try_emplace(expression_of(expression)); });
}

EXPORT Result hiprtcCompileProgram(void* handle, int count, const char* const* options) {
  return call_rtc([&] { compile(program_of(handle), options_of(count, options)); });
}

EXPORT Result hiprtcGetLoweredName(void* handle, const char* expression, const char** name) {
  return call_rtc([&] {
    expect(name);
    const auto& lowered = program_of(handle).lowered;
    const auto entry = lowered.find(expression_of(expression));
    expect(entry != lowered.end() && !entry->second.empty(), Result::kNameExpressionNotValid);
    *name = entry->second.c_str();
  });
}

EXPORT Result hiprtcGetCodeSize(void* handle, std::size_t* size) {
  return give_size(handle, &RuntimeProgram::code, size);
}

EXPORT Result hiprtcGetCode(void* handle, char* code) {
  return give_bytes(handle, &RuntimeProgram::code, code);
}

EXPORT Result hiprtcGetProgramLogSize(void* handle, std::size_t* size) {
  return give_size(handle, &RuntimeProgram::log, size);
}

EXPORT Result hiprtcGetProgramLog(void* handle, char* log) {
  return give_bytes(handle, &RuntimeProgram::log, log);
}

EXPORT Result hiprtcVersion(int* major, int* minor) {
  return call_rtc([&] {
    expect(major && minor);
    *major = 9, *minor = 0;  // in every release
  });
}

EXPORT const char* hiprtcGetErrorString(unsigned result) {
  static constexpr const char* kNames[] = {
      "HIPRTC_SUCCESS",
      "HIPRTC_ERROR_OUT_OF_MEMORY",
      "HIPRTC_ERROR_PROGRAM_CREATION_FAILURE",
      "HIPRTC_ERROR_INVALID_INPUT",
      "HIPRTC_ERROR_INVALID_PROGRAM",
      "HIPRTC_ERROR_INVALID_OPTION",
      "HIPRTC_ERROR_COMPILATION",
      "HIPRTC_ERROR_BUILTIN_OPERATION_FAILURE",
      "HIPRTC_ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION",
      "HIPRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION",
      "HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID",
      "HIPRTC_ERROR_INTERNAL_ERROR",
  };
  constexpr unsigned kLinking = 100;
  if (result < std::size(kNames)) return kNames[result];
  return result == kLinking ? "HIPRTC_ERROR_LINKING" : nullptr;
}

}  // namespace pk::standin::hip
