// A test model taken through the compiler by hand, so that a test can look at the result.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/executable.h"
#include "ops/backend.h"
#include "tiercel/session.h"

namespace tiercel::testing {

Graph import_text(std::string_view text);

struct Target {
  std::string instruction_set = {};
  OptimizationLevel optimization = OptimizationLevel::kAll;
  Backend* device = nullptr;
  /// Rewrites to make before the compiler's own.
  void (*prepare)(Graph&) = nullptr;
};

/// No rewrites, and portable kernels: what everything else is compared with.
Target reference();

class Compiled {
 public:
  explicit Compiled(std::string_view text, const Target& target = {});

  const Model& model() const { return model_; }
  const Program& program() const { return executable_->program(); }
  /// The graph after all rewrites.
  const std::string& text() const { return text_; }
  /// The kernels of the steps that have one.
  std::vector<std::string> kernels() const;

  /// The inputs are in the model's order.
  Results run(const std::vector<NamedValue>& inputs, ThreadPool& pool = ThreadPool::serial());

 private:
  Model model_;
  std::unique_ptr<Backend> host_;
  std::unique_ptr<Executable> executable_;
  std::string text_;
};

}  // namespace tiercel::testing
