// Writes compiled folders.
#include "tiercel/compile.h"

#include <system_error>

#include "api/as_engine.h"
#include "api/model_state.h"
#include "api/signature.h"
#include "compile/compile.h"
#include "cpu/cpu_backend.h"
#include "folder/cache.h"
#include "folder/staged_folder.h"
#include "onnx/import.h"
#include "passes/passes.h"

namespace tiercel {
namespace {

namespace fs = std::filesystem;

class FolderWriter {
 public:
  FolderWriter(const Model& model, const CompileOptions& options)
      : source_(ModelAccess::state(model)),
        options_(options),
        instruction_set_(choose_instruction_set(options.instruction_set)),
        inputs_(model.inputs()),
        tensors_(source_.tensor_reader()) {
    manifest_.input_shapes.resize(inputs_.size());
    if (source_.manifest) {
      manifest_.input_shapes = source_.manifest->input_shapes;
      manifest_.device = source_.manifest->device;
    }
    manifest_.device = options.device.value_or(manifest_.device);
    for (const auto& [name, shape] : options.shapes) {
      const size_t index = find_name(inputs_, name, "input");
      fix_shape(inputs_[index], shape);
      manifest_.input_shapes[index] = shape;
    }
  }

  void compile_model() {
    try {
      if (manifest_.device == DeviceKind::kCpu) {
        assuming_if_possible([&](SizeAssumptions* assumptions) { compile_for_host(assumptions); });
      } else {
        // What suits a GPU depends on the one at hand, so this only checks the model.
        import();
        fold_constants(*lowered_.graph);
      }
      sources_ = find_source_files(source_.bytes(), source_.proto, tensors_);
    } catch (const Error& error) {
      source_.blame(error);
    }
  }

  void write(const fs::path& folder) {
    for (const SourceFile& file : sources_) {
      fs::create_directories((folder / file.name).parent_path());
      write_file(folder / file.name, {file.bytes});
      if (file.name != kModelFile) {
        manifest_.data_files.push_back(file.name);
      }
    }
    if (weights_) {
      write_cache(folder,
                  source_.cache_purpose(inputs_, instruction_set_, options_.custom_operators),
                  sources_, lowered_, *weights_);
    }
    write_metadata(folder, manifest_.device, inputs_, computed_outputs());
    write_manifest(folder, manifest_);
  }

 private:
  void import() {
    lowered_ = {std::make_shared<Graph>(
        import_model(source_.proto, inputs_, tensors_, options_.custom_operators, {}))};
  }

  void compile_for_host(SizeAssumptions* assumptions) {
    import();
    if (assumptions != nullptr) {
      assume_usual_sizes(*lowered_.graph, *assumptions);
      lowered_.assumptions = *assumptions;
    }
    const std::unique_ptr<Backend> host = make_cpu_backend(instruction_set_);
    weights_ = compile(*lowered_.graph, {OptimizationLevel::kAll, host.get()}).weights;
  }

  std::vector<ValueInfo> computed_outputs() const {
    std::vector<ValueInfo> outputs = source_.proto.graph.outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Type& type = lowered_.graph->type(lowered_.graph->outputs()[i]);
      outputs[i].type = with_computed_shape(outputs[i].type, type);
    }
    return outputs;
  }

  const ModelAccess::State& source_;
  const CompileOptions& options_;
  std::string instruction_set_;
  std::vector<ValueInfo> inputs_;
  TensorReader tensors_;
  Manifest manifest_;
  LoweredModel lowered_;
  /// Null for a GPU.
  std::shared_ptr<const WeightStore> weights_;
  std::vector<SourceFile> sources_;
};

}  // namespace

void compile(const Model& model, const fs::path& folder, const CompileOptions& options) {
  check_custom_operators(options.custom_operators);
  FolderWriter writer(model, options);
  try {
    StagedFolder staged(folder);
    as_engine(nullptr, [&] { writer.compile_model(); });
    try {
      writer.write(staged.path());
    } catch (const Error& error) {
      rethrow_in(fmt::format("folder '{}'", folder.native()), error);
    }
    staged.commit();
  } catch (const fs::filesystem_error& error) {
    fail(ErrorCode::kIo, "cannot write the folder '{}': '{}': {}", folder.native(),
         error.path1().native(), error.code().message());
  }
}

bool is_compiled_folder(const fs::path& path) {
  std::error_code ignored;
  return !path.empty() && fs::exists(path / kManifestFile, ignored);
}

}  // namespace tiercel
