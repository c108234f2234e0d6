// Turns a TensorProto into a Tensor, and back.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "base/file.h"
#include "onnx/data_folder.h"
#include "onnx/proto.h"

namespace tiercel {

class TensorReader {
 public:
  using Files = std::map<std::filesystem::path, std::shared_ptr<const MappedFile>>;

  /// `owner` keeps the protos' bytes alive. External data that is not among `files` is looked for
  /// in `data_folder`.
  TensorReader(std::shared_ptr<const void> owner, DataFolder data_folder, Files files = {})
      : owner_(std::move(owner)), data_folder_(std::move(data_folder)), files_(std::move(files)) {}

  /// Raw and external data are not copied, so the tensor may be an unaligned view. A sparse
  /// tensor becomes a dense one.
  Tensor read(const TensorProto& proto);

  /// The files of external data that have been read, by their locations.
  const Files& files() const { return files_; }

  /// As `MappedFile` does, for each file of external data that has been read.
  void release_pages() const;

 private:
  Tensor read_sparse(const TensorProto& proto);
  Tensor read_external(const TensorProto& proto);

  std::shared_ptr<const void> owner_;
  DataFolder data_folder_;
  Files files_;
  int64_t densified_bytes_ = 0;
};

std::string encode_tensor_proto(const Tensor& tensor);

}  // namespace tiercel
