#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/stored_integers.h"
#include "checkpoint/stored_matrix.h"

namespace spillway {

class TensorTable;

enum class Container : uint8_t { kSafetensors, kGguf };

// A model's file was written to while it was in use, so what was read may be of two models.
class ModelChanged : public Error {
 public:
  using Error::Error;
};

// A model's files, read where they lie. Opening reads only headers, and checks every tensor's
// range against its file.
class Checkpoint {
 public:
  // `path` is a folder of safetensors or with one GGUF model, or a GGUF file (any part of a split).
  // A GGUF's tensors include the MTP head of its mtp- companion, if it has one that fits.
  explicit Checkpoint(const std::filesystem::path& path);
  Checkpoint(const Checkpoint&) = delete;
  Checkpoint& operator=(const Checkpoint&) = delete;
  ~Checkpoint();

  Container container() const;
  // The folder of a safetensors model, or the first part of a GGUF.
  const std::filesystem::path& path() const;
  std::span<const std::unique_ptr<File>> files() const;
  // The first of those, without a companion's. Only they decide the model's answers.
  std::span<const std::unique_ptr<File>> main_files() const;
  // The configs, the tokenizer and the templates that lie beside safetensors.
  std::vector<std::filesystem::path> text_files() const;
  // Throws ModelChanged, from then on, once one of files() has been written to.
  void check_unchanged() const;

  // config.json, or all of a GGUF's metadata under its full keys ("general.architecture").
  const Json& config() const;
  const std::filesystem::path& config_path() const;

  // Whether matrix() would find `name`, under any of the namings that encodings use.
  bool contains(std::string_view name) const;

  // The tensor `name` ("lm_head.weight") with the scales that belong to it. Its innermost dimension
  // gives the columns and all others together the rows, so a vector is one row and a stack of
  // experts is one tall matrix. Throws if it is missing, malformed or in an unknown encoding.
  // `rows` and `cols` matter only where the file records no shape, and `rows` may be left at 0
  // there.
  StoredMatrix matrix(std::string_view name, size_t rows = 0, size_t cols = 0) const;

  // A tensor of I32 or I64, folded in the same way. Throws if it is missing or of another type.
  StoredIntegers integers(std::string_view name) const;

  // Every tensor as the files list it, so with scales apart from their codes.
  const TensorTable& tensors() const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

}  // namespace spillway
