#include "pack/contents.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "checkpoint/tensor_table.h"
#include "device/cpu/cpu_device.h"
#include "formats/quantize.h"
#include "models/loading/converter.h"
#include "models/model.h"
#include "pack/names.h"

namespace spillway::pack {
namespace {

using Listed = TensorTable::Entry;

// Finds the tensor in which some bytes lie.
class Owners {
 public:
  explicit Owners(const TensorTable& tensors) {
    for (const Listed& listed : tensors.entries()) {
      if (listed.tensor.bytes.size > 0) sorted_.push_back(&listed);
    }
    std::ranges::sort(sorted_, {}, start_of);
    const auto overlap = std::ranges::adjacent_find(sorted_, [](const auto* a, const auto* b) {
      const ByteRange& first = a->tensor.bytes;
      return first.file == b->tensor.bytes.file && first.end() > b->tensor.bytes.offset;
    });
    if (overlap != sorted_.end()) fail_overlap(**overlap);
  }

  const Listed& of(const ByteRange& range) const {
    return **std::prev(
        std::ranges::upper_bound(sorted_, std::pair(range.file, range.offset), {}, start_of));
  }

 private:
  static std::pair<const File*, uint64_t> start_of(const Listed* listed) {
    return {listed->tensor.bytes.file, listed->tensor.bytes.offset};
  }

  [[noreturn]] static void fail_overlap(const Listed& listed) {
    throw Error("{}: tensor {:.200?} overlaps another; download the model again",
                listed.tensor.bytes.file->path().string(), listed.name);
  }

  std::vector<const Listed*> sorted_;
};

// Of all of a tensor, or of the rows of it that are `bytes` long.
std::vector<uint64_t> shape_of(const Tensor& tensor, uint64_t bytes) {
  const auto [stack, rows, cols] = tensor.shape;
  if (bytes == tensor.bytes.size) {
    const std::array all{stack, rows, cols};
    return {all.end() - std::min(tensor.rank, all.size()), all.end()};
  }
  const uint64_t values = bytes / tensor.type->block_bytes * tensor.type->block_values;
  if (values % cols != 0) return {values};
  return {values / cols, cols};
}

bool holds_floats(const Tensor& tensor) {
  const std::optional<Encoding> encoding = tensor.type->encoding;
  return encoding == Encoding::kF32 || encoding == Encoding::kF16 || encoding == Encoding::kBf16;
}

class Chooser {
 public:
  Chooser(const Checkpoint& source, const Settings& settings)
      : source_(source), settings_(settings), owners_(source.tensors()) {}

  Contents choose() && {
    cpu::CpuDevice device(1, false);
    const Model model(source_, device, device, 0);
    for (const Weights::Declared& matrix : model.main_stage().weights.declared()) {
      add_resident(matrix);
    }
    weights_ = Quantized::Weights::kExperts;
    const ExpertCatalog& experts = model.experts();
    for (ExpertId id = 0; id < experts.size(); ++id) {
      add_expert(experts[id], id % experts.experts_per_layer(), settings_.experts);
    }
    if (experts.size() > 0) {
      contents_.expert_encoding = shrunk(experts[0].gate.format, settings_.experts).encoding;
    }
    weights_ = Quantized::Weights::kDraftHead;  // all else that remains is copied
    add_the_rest(model.layers());
    return std::move(contents_);
  }

 private:
  void add_resident(const Weights::Declared& matrix) {
    const BlockName name(matrix.name);
    if (name.number) layer_stem_ = name.stem;
    const bool is_own = matrix.precision == Weights::Precision::kOwn;
    if (is_own) own_leaves_.emplace(name.leaf);

    const std::optional<MatrixFormat> format =
        conversion(matrix.source, is_own ? Quantization::kNone : settings_.dense);
    if (format && is_embedding(matrix.name)) {
      // A tied head. The table is read by row, so keeping it exact costs no memory.
      convert(std::string(kHeadName), matrix.source, *format);
    } else if (format) {
      convert(matrix.name, matrix.source, *format);
      take(matrix.source.stored);
    } else if (copied_.insert(&owners_.of(matrix.source.stored.codes)).second) {
      // An excerpt that is not quantised is cut out while loading, as it is from the source.
      copy(name_of(matrix.source.stored), matrix.source.stored);
    }
    end_unit();
  }

  void add_expert(const StoredExpert& expert, size_t number, Quantization quantization) {
    const Listed& gates = owners_.of(expert.gate.codes);
    const bool fused = gates.tensor.bytes.size > expert.gate.codes.size;
    for (const auto& [matrix, projection] :
         {std::pair{&expert.gate, "gate"}, {&expert.up, "up"}, {&expert.down, "down"}}) {
      add_matrix(fused ? separate_expert(gates.name, number, projection) : name_of(*matrix),
                 *matrix, quantization);
    }
    end_unit();
  }

  // What the model has not declared as a matrix or an expert, by module or by expert.
  void add_the_rest(size_t layers) {
    std::map<std::string_view, std::vector<const Listed*>> units;
    for (const Listed& listed : source_.tensors().entries()) {
      if (!taken_.contains(&listed) && !is_left_out(listed.name)) {
        units[unit_name(listed.name)].push_back(&listed);
      }
    }
    for (const auto& [name, tensors] : units) {
      const BlockName block(name);
      if (is_draft_head(name) || (block.stem == layer_stem_ && block.number >= layers)) {
        for (const Listed* listed : tensors) add_from_draft_head(*listed);
      }
      for (const Listed* listed : tensors) {
        if (!taken_.contains(listed)) copy(std::string(listed->name), listed->tensor.bytes);
      }
      end_unit();
    }
  }

  // No layer declares these, so they go by their likeness to the model's. Those that are not
  // plain floats have 8 bits or fewer already.
  void add_from_draft_head(const Listed& listed) {
    if (!holds_floats(listed.tensor)) return;
    const Quantization setting = is_expert(listed.name) ? settings_.experts : settings_.dense;
    const Quantization quantization =
        setting == Quantization::kNone ? setting : Quantization::kInt8;
    if (const std::optional<std::string> downs = fused_downs(listed.name)) {
      add_fused(listed, *downs, quantization);
    } else if (listed.tensor.rank == 2 && listed.name.ends_with(".weight") &&
               !own_leaves_.contains(BlockName(listed.name).leaf)) {
      add_matrix(std::string(listed.name), source_.matrix(listed.name), quantization);
    }
  }

  void add_fused(const Listed& gate_up, const std::string& down_name, Quantization quantization) {
    const auto [count, rows, hidden] = gate_up.tensor.shape;
    const size_t width = rows / 2;
    const StoredMatrix gates = source_.matrix(gate_up.name);
    const StoredMatrix downs = source_.matrix(down_name);
    if (rows % 2 != 0 || downs.format.rows != count * hidden || downs.format.cols != width) {
      throw Error("{}: tensor {:.200?} does not match its gates; use another release of the model",
                  downs.codes.file->path().string(), down_name);
    }
    for (size_t i = 0; i < count; ++i) {
      add_expert({gates.slice_rows(i * rows, width), gates.slice_rows(i * rows + width, width),
                  downs.slice_rows(i * hidden, hidden)},
                 i, quantization);
    }
  }

  static std::optional<MatrixFormat> conversion(const MatrixSource& from,
                                                Quantization quantization) {
    const MatrixFormat format = from.format_for(quantization, Encoding::kF16);
    const bool changes = format != from.format_for(Quantization::kNone, Encoding::kF16);
    return changes && Converter::can_convert(from) ? std::optional(format) : std::nullopt;
  }

  void add_matrix(const std::string& name, const StoredMatrix& matrix, Quantization quantization) {
    if (const std::optional<MatrixFormat> format = conversion({matrix}, quantization)) {
      convert(name, {matrix}, *format);
      take(matrix);
    } else {
      copy(name, matrix);
    }
  }

  void convert(const std::string& name, const MatrixSource& from, const MatrixFormat& format) {
    task_.conversions.push_back({from, format, unit_.size()});
    add_quantized(unit_, name, format);
    tally(from.stored.format.encoding, format);
  }

  void tally(Encoding from, const MatrixFormat& format) {
    Quantized kind{weights_, from, format.encoding};
    if (format == quantized_format(format.rows, format.cols, Quantization::kInt4)) {
      kind.group = kInt4Group;
    }
    const auto key = [](const Quantized& q) { return std::tie(q.weights, q.from, q.to, q.group); };
    std::vector<Quantized>& all = contents_.quantized;
    auto same = std::ranges::find(all, key(kind), key);
    if (same == all.end()) same = all.insert(same, kind);
    ++same->matrices;
    same->bytes += MatrixParts::sizes_of(format).sum();
  }

  void copy(const std::string& name, const StoredMatrix& matrix) {
    const std::string old_name = name_of(matrix);
    for (const ByteRange& part : {matrix.codes, matrix.scales, matrix.global_scale}) {
      if (part.size > 0) copy(renamed_part(owners_.of(part).name, old_name, name), part);
    }
    take(matrix);
  }

  void copy(std::string name, const ByteRange& part) {
    const Tensor& tensor = part.size > 0 ? owners_.of(part).tensor : *source_.tensors().find(name);
    if (tensor.type->block_values == 0) {
      throw Error("{}: tensor {:.200?} has {}; use another release of the model",
                  part.file->path().string(), name, tensor.type->name);
    }
    task_.copies.push_back({part, unit_.size()});
    unit_.push_back({std::move(name), tensor.type->name, shape_of(tensor, part.size), part.size});
  }

  void take(const StoredMatrix& matrix) {
    for (const ByteRange& part : {matrix.codes, matrix.scales, matrix.global_scale}) {
      if (part.size > 0) taken_.insert(&owners_.of(part));
    }
  }

  std::string name_of(const StoredMatrix& matrix) const {
    return std::string(matrix_name(owners_.of(matrix.codes).name));
  }

  void end_unit() {
    if (unit_.empty()) return;
    contents_.units.push_back(std::exchange(unit_, {}));
    contents_.tasks.push_back(std::exchange(task_, {}));
  }

  const Checkpoint& source_;
  Settings settings_;
  Owners owners_;
  std::unordered_set<const Listed*> taken_;   // in some unit already, in whatever encoding
  std::unordered_set<const Listed*> copied_;  // of the resident matrices
  std::set<std::string, std::less<>> own_leaves_;
  std::string layer_stem_;
  Quantized::Weights weights_ = Quantized::Weights::kResident;  // that are being added
  Unit unit_;
  Task task_;
  Contents contents_;
};

}  // namespace

Contents choose_contents(const Checkpoint& source, const Settings& settings) {
  if (source.container() == Container::kGguf) {
    throw Error(
        "{}: a GGUF cannot be packed, because it renames and reorders tensors; run it as it is, "
        "or pack a safetensors release",
        source.path().string());
  }
  return Chooser(source, settings).choose();
}

}  // namespace spillway::pack
