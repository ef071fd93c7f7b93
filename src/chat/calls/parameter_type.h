#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "chat/calls/call_syntax.h"
#include "text/grammar/schema_basics.h"

namespace spillway {

// A tool's schema, which is compiled once, when a value first needs that.
class BareSchema {
 public:
  // The tool must outlive it.
  explicit BareSchema(Callable callable);
  BareSchema(const BareSchema&) = delete;
  BareSchema& operator=(const BareSchema&) = delete;
  ~BareSchema();

  const Json& root() const { return root_; }
  // Whether `value` is JSON, other than a string, that is valid for the parameter. Unset if the
  // schema is not enforced.
  std::optional<bool> admits_other(std::string_view name, std::string_view value);

 private:
  struct Compiled;

  const Json& root_;
  bool enforced_;
  std::unique_ptr<Compiled> compiled_;
};

// What a tool's schema says of one parameter's type. Takes any schema: what it cannot follow says
// nothing.
class ParameterType {
 public:
  // `schema` must outlive it.
  ParameterType(BareSchema& schema, std::string_view name);

  // Whether a value other than a string may begin with `byte`.
  bool other_may_begin(char byte) const;
  // The JSON for a bare value, unless that is a string.
  std::optional<std::string> as_other(std::string_view value) const;

 private:
  grammar::Types of_property();
  grammar::Types of_value(const Json& schema);
  grammar::Types of_constant(const Json& value);
  template <typename Visit>
  grammar::Types through_subschemas(const Json& schema, const Visit& visit);
  bool prefers_string(std::string_view value) const;

  BareSchema& schema_;
  const Json& root_;
  std::string name_;
  int visits_left_ = 500;                  // references may form cycles
  std::vector<std::string_view> strings_;  // that an enum or a const names
  grammar::Types types_;
};

}  // namespace spillway
