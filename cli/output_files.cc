#include "output_files.h"

#include <map>
#include <system_error>

#include "text.h"
#include "tiercel/tensor_file.h"

namespace tiercel::cli {
namespace {

// Any other extension is more likely a format that we do not write than the name of a new folder.
bool names_folder(const std::filesystem::path& target) {
  std::error_code ignored;
  return !target.has_extension() || std::filesystem::is_directory(target, ignored);
}

// Letters, digits and underscores cannot lead out of the folder, hide a file or look like a flag.
std::string safe_stem(std::string_view name) {
  constexpr size_t kMaxLength = 100;
  std::string stem(name.empty() ? "output" : name.substr(0, kMaxLength));
  for (char& letter : stem) {
    const bool is_safe = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
                         (letter >= '0' && letter <= '9');
    letter = is_safe ? letter : '_';
  }
  return stem;
}

class FolderWriter {
 public:
  explicit FolderWriter(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void save_output(const std::string& name, const Value& value) {
    const std::string stem = safe_stem(name);
    // Counted in lower case, because some file systems ignore case. No stem has a '-' of its own.
    const size_t copy = ++stem_counts_[to_lower(stem)];
    save(name, copy == 1 ? stem : fmt::format("{}-{}", stem, copy), value);
  }

  const std::vector<SavedFile>& files() const { return files_; }

 private:
  void save(const std::string& name, const std::string& stem, const Value& value) {
    if (value.kind() == ValueKind::kTensor) {
      files_.push_back({name, save_as_npy_or_pb(stem, value.tensor())});
    } else if (value.kind() == ValueKind::kMap) {
      save(name + ".keys", stem + ".keys", value.keys());
      save(name + ".values", stem + ".values", value.values());
    } else if (value.kind() == ValueKind::kSequence) {
      for (size_t index = 0; index < value.elements().size(); ++index) {
        save(fmt::format("{}[{}]", name, index), fmt::format("{}.{}", stem, index),
             value.elements()[index]);
      }
    }
  }

  // A TensorProto holds what .npy cannot, such as bfloat16.
  std::filesystem::path save_as_npy_or_pb(const std::string& stem, const Tensor& tensor) const {
    std::filesystem::path path = folder_ / (stem + ".npy");
    try {
      save_tensor(path, tensor);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnsupported) {
        throw;
      }
      save_tensor(path.replace_extension(".pb"), tensor);
    }
    return path;
  }

  std::filesystem::path folder_;
  std::map<std::string, size_t> stem_counts_;
  std::vector<SavedFile> files_;
};

// A batch's pictures are numbered as a sequence's items are.
std::vector<SavedFile> save_pictures(const std::filesystem::path& target,
                                     const PictureOutput& output) {
  std::vector<SavedFile> files;
  for (const Picture& picture : output.pictures) {
    SavedFile file{output.name, target, format_text(output.options)};
    if (output.pictures.size() > 1) {
      file.output += fmt::format("[{}]", files.size());
      file.path.replace_extension(fmt::format("{}{}", files.size(), target.extension().native()));
    }
    save_picture(picture, file.path);
    files.push_back(file);
  }
  return files;
}

}  // namespace

void check_output_target(const std::filesystem::path& target, const Model& model) {
  if (names_folder(target) || names_picture(target)) {
    return;
  }
  if (target.extension() != ".npy" && target.extension() != ".pb") {
    fail(ErrorCode::kInvalidArgument,
         "--output: expected a .npy, .pb, .png or .jpg file, or a folder, found '{}'; end it with "
         "'/' if it is a new folder",
         target.native());
  }
  const std::vector<ValueInfo>& outputs = model.outputs();
  const ValueKind kind = outputs.size() == 1 ? outputs[0].type.kind : ValueKind::kNone;
  if (outputs.size() != 1 || (kind != ValueKind::kTensor && kind != ValueKind::kNone)) {
    fail(ErrorCode::kInvalidArgument,
         "--output: '{}' can hold one tensor, but the model gives {}; name a folder",
         target.native(),
         outputs.size() == 1 ? to_string(outputs[0].type)
                             : fmt::format("{} outputs", outputs.size()));
  }
}

std::vector<SavedFile> save_outputs(const std::filesystem::path& target, const Results& results,
                                    const Model& model, const PictureFlags& flags) {
  if (!names_folder(target) && names_picture(target)) {
    return save_pictures(target, to_picture_output(results, model, flags));
  }
  if (!names_folder(target)) {
    const auto& [name, value] = *results.begin();
    save_tensor(target, value.tensor());
    return {{name, target}};
  }
  std::error_code error;
  std::filesystem::create_directories(target, error);
  if (error) {
    fail(ErrorCode::kIo, "cannot make the folder '{}': {}", target.native(), error.message());
  }
  FolderWriter writer(target);
  for (const auto& [name, value] : results) {
    writer.save_output(name, value);
  }
  return writer.files();
}

}  // namespace tiercel::cli
