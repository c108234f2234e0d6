// Models that run one after another, each reading the last one's outputs where they lie.
#include <algorithm>

#include "base/error.h"
#include "model.h"

namespace tiercel::dlr {
namespace {

bool may_feed(const Port& output, const Port& input) {
  const auto agree = [](int64_t a, int64_t b) { return a < 0 || b < 0 || a == b; };
  return output.dtype == input.dtype &&
         (!output.declared || !input.declared ||
          std::ranges::equal(*output.declared, *input.declared, agree));
}

std::string describe(const Port& port) {
  return fmt::format("{} is {}{}", port.label, port.type_name,
                     port.declared ? to_string(*port.declared) : "[...]");
}

void check_link(const Model& earlier, const Model& later, size_t position) {
  require(earlier.outputs.size() == later.inputs.size(),
          "model {} of the pipeline has {} inputs, but the one before it has {} outputs", position,
          later.inputs.size(), earlier.outputs.size());
  for (size_t i = 0; i < later.inputs.size(); ++i) {
    require(may_feed(earlier.outputs[i], later.inputs[i]),
            "model {} of the pipeline does not fit the one before it: {}, but {}", position,
            describe(later.inputs[i]), describe(earlier.outputs[i]));
  }
}

void pass(const std::vector<Port>& sources, std::vector<Port>& targets) {
  for (size_t i = 0; i < sources.size(); ++i) {
    targets[i].refer_to(sources[i].value());
  }
}

class Pipeline final : public Model {
 public:
  explicit Pipeline(std::vector<std::unique_ptr<Model>> stages) : stages_(std::move(stages)) {
    for (size_t i = 1; i < stages_.size(); ++i) {
      check_link(*stages_[i - 1], *stages_[i], i);
    }
    inputs = stages_.front()->inputs;
    outputs = stages_.back()->outputs;
    metadata = stages_.back()->metadata;
  }

  void run() override {
    const std::vector<Port>* latest = &inputs;
    for (const std::unique_ptr<Model>& stage : stages_) {
      pass(*latest, stage->inputs);
      stage->run();
      latest = &stage->outputs;
    }
    pass(*latest, outputs);
  }

  void set_threads(int threads) override {
    for (const std::unique_ptr<Model>& stage : stages_) {
      stage->set_threads(threads);
    }
  }

  const char* backend() const override { return "pipeline"; }

 private:
  std::vector<std::unique_ptr<Model>> stages_;
};

}  // namespace

std::unique_ptr<Model> make_pipeline(std::vector<std::unique_ptr<Model>> stages) {
  require(!stages.empty(), "expected at least one model for a pipeline, found none");
  return std::make_unique<Pipeline>(std::move(stages));
}

}  // namespace tiercel::dlr
