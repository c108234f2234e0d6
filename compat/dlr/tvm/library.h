// The .so file of an artifact: machine code, which loading it runs.
#pragma once

#include <memory>
#include <string>

#include "tvm/services.h"

namespace tiercel::dlr {

class TvmLibrary {
 public:
  explicit TvmLibrary(const std::string& path);

  /// Throws unless it is a function of this very library, since a graph may name anything.
  TvmKernel kernel(const std::string& name) const;

 private:
  void* find(const char* name) const;

  std::string path_;
  std::shared_ptr<void> handle_;
};

}  // namespace tiercel::dlr
