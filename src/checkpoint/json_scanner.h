#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/json.h"

namespace spillway {

// Walks a JSON object without building it: a header or an index can run to tens of megabytes,
// and its document to ten times that. A reader overrides the events that it wants.
class JsonScanner : public nlohmann::json::json_sax_t {
 public:
  // False if `text` is not a JSON object or nests too deeply.
  bool scan(std::string_view text) { return nlohmann::json::sax_parse(text, this); }

  bool start_object(size_t /*size*/) final { return open(); }
  bool start_array(size_t /*size*/) final { return depth_ > 0 && open(); }
  bool end_object() final { return close(); }
  bool end_array() final { return close(); }
  bool key(std::string& text) final {
    if (depth_ <= std::ssize(keys_)) keys_[depth_ - 1] = text;
    return true;
  }
  bool string(std::string& text) final {
    on_string(text);
    return depth_ > 0;
  }
  bool number_unsigned(uint64_t count) final {
    on_count(count);
    return depth_ > 0;
  }
  bool number_integer(int64_t /*value*/) final { return other(); }
  bool number_float(double /*value*/, const std::string& /*text*/) final { return other(); }
  bool boolean(bool /*value*/) final { return other(); }
  bool binary(binary_t& /*value*/) final { return other(); }
  bool null() final { return other(); }
  bool parse_error(size_t /*at*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) final {
    return false;
  }

 protected:
  // The place of the current value: how many containers hold it, and its two outermost keys.
  int depth() const { return depth_; }
  std::string_view outer_key() const { return keys_[0]; }
  std::string_view inner_key() const { return keys_[1]; }

 private:
  virtual void on_string(const std::string& text) = 0;
  virtual void on_count(uint64_t /*count*/) { on_other_scalar(); }
  virtual void on_other_scalar() = 0;
  virtual void on_container_end() {}

  bool open() {
    if (depth_ == 1) keys_[1].clear();
    return ++depth_ <= kMaxJsonDepth;
  }
  bool close() {
    --depth_;
    on_container_end();
    return true;
  }
  bool other() {
    on_other_scalar();
    return depth_ > 0;
  }

  int depth_ = 0;
  std::array<std::string, 2> keys_;
};

}  // namespace spillway
