#pragma once

#include "base/json.h"
#include "text/grammar/json_terms.h"
#include "text/grammar/schema_error.h"

// Compiles the subset of JSON Schema that docs/tools.md describes. Every text of a term is valid
// under the schema. These throw SchemaError for a schema outside the subset, or that no value
// meets.
namespace spillway::grammar {

// For a syntax that writes strings without quotes or escapes.
struct BareValue {
  Term string = kNothing;
  Term other = kNothing;  // JSON
};

Term compile_schema(JsonTerms& json, const Json& schema);
// Only the objects among those values.
Term compile_object(JsonTerms& json, const Json& schema);
// The members of those objects.
Members<BareValue> compile_bare_members(JsonTerms& json, const Json& schema);

}  // namespace spillway::grammar
