#pragma once

#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "support/source.h"

namespace tilec {

/// A fault in the user's kernel, arguments or machine. `what()` is the whole report, ready to print.
class Error : public std::exception {
 public:
  explicit Error(std::string message, SourceLocation where = {});

  const char* what() const noexcept override { return report_.c_str(); }
  const std::string& message() const { return message_; }
  const SourceLocation& where() const { return where_; }

  void set_location(SourceLocation where);
  /// Suggests the repair.
  void add_help(std::string help);
  /// Adds context, such as one step of the chain of calls.
  void add_note(std::string note);

 private:
  void render();

  std::string message_;
  SourceLocation where_;
  std::vector<std::string> remarks_;
  std::string report_;
};

/// Gives a subclass of Error chainable forms that keep its type: `throw CompileError(...).with_help(...)`.
template <class Self, class Base = Error>
class ErrorKind : public Base {
 public:
  using Base::Base;

  Self with_help(std::string help) && {
    this->add_help(std::move(help));
    return static_cast<Self&&>(*this);
  }
  Self with_note(std::string note) && {
    this->add_note(std::move(note));
    return static_cast<Self&&>(*this);
  }
};

/// The kernel's source cannot be compiled.
class CompileError : public ErrorKind<CompileError> {
 public:
  CompileError(SourceLocation where, std::string message) : ErrorKind(std::move(message), std::move(where)) {}
};

/// `tl.static_assert` failed. The autotuner skips such a config.
class StaticAssertError : public ErrorKind<StaticAssertError, CompileError> {
 public:
  using ErrorKind::ErrorKind;
};

/// The arguments, the grid or the machine do not allow a launch.
class LaunchError : public ErrorKind<LaunchError> {
 public:
  using ErrorKind::ErrorKind;
};

/// A kernel failed while it ran on the CPU executor or the simulator.
class ExecutionError : public ErrorKind<ExecutionError> {
 public:
  ExecutionError(SourceLocation where, std::string message) : ErrorKind(std::move(message), std::move(where)) {}
};

/// The kernel needs more of a resource than the device has. The autotuner skips such a config.
class OutOfResources : public ErrorKind<OutOfResources> {
 public:
  OutOfResources(std::string resource, int64_t required, int64_t limit);

  const std::string& resource() const { return resource_; }
  int64_t required() const { return required_; }
  int64_t limit() const { return limit_; }

 private:
  std::string resource_;
  int64_t required_;
  int64_t limit_;
};

/// A broken invariant: a bug in tilec. It is thrown rather than aborting, because the process is the user's.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

[[noreturn]] void fail_internal(const char* file, int line, const char* what);

}  // namespace tilec

/// Checks an invariant, in every build type.
#define TILEC_ASSERT(condition) ((condition) ? void(0) : ::tilec::fail_internal(__FILE_NAME__, __LINE__, #condition))
#define TILEC_UNREACHABLE() ::tilec::fail_internal(__FILE_NAME__, __LINE__, "unreachable code was reached")
