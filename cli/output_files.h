// Saving results for --output. A model chooses its outputs' names, so they are no safe file names.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "pictures.h"
#include "tiercel/session.h"

namespace tiercel::cli {

struct SavedFile {
  std::string output;
  std::filesystem::path path;
  std::string format = {};  ///< What a picture's tensor was taken to hold.
};

/// Throws if `target` cannot take the model's outputs, so that no run is wasted on it.
void check_output_target(const std::filesystem::path& target, const Model& model);

/// `target` is a .npy or .pb file, a picture, or a folder that gets a file for each tensor.
std::vector<SavedFile> save_outputs(const std::filesystem::path& target, const Results& results,
                                    const Model& model, const PictureFlags& flags);

}  // namespace tiercel::cli
