#include "batch/items.h"

#include <utility>

#include "chat/chat_request.h"
#include "text/tokenizer/unicode.h"

namespace spillway::batch {
namespace {

Record first_readable(const Input& input) {
  const std::unique_ptr<RecordReader> records = open_records(input.path, input.scratch);
  while (std::optional<Record> record = records->next()) {
    if (record->problem.empty()) return std::move(*record);
  }
  return {};
}

bool is_request(const Json& fields) {
  return fields.contains("url") && fields.contains("body") && fields["body"].is_object();
}

}  // namespace

Items::Items(Input input) : input_(std::move(input)), prompt_(input_.prompt_template()) {
  const Record first = first_readable(input_);
  records_ = open_records(input_.path, input_.scratch);
  are_requests_ = !input_.prompt && is_request(first.fields);
  try {
    have_ids_ = !id_of(first).is_null();
  } catch (const BadRequest&) {
    have_ids_ = true;
  }
}

std::optional<Item> Items::next() {
  while (std::optional<Record> record = records_->next()) {
    ++number_;
    Item item = read_item(std::move(*record));
    any_readable_ = any_readable_ || item.problem.empty();
    if (first_problem_.empty()) first_problem_ = item.problem;
    if ((number_ - 1) % input_.shard.count == input_.shard.index - 1) return item;
  }
  if (number_ == 0) throw Error("{}: holds no items; check the path", input_.path.string());
  if (!any_readable_) {
    throw Error("{}: no item can be read: {}", input_.path.string(), first_problem_);
  }
  return std::nullopt;
}

Item Items::read_item(Record record) const {
  Item item{number_, record.place, {{"id", number_}}};
  // Its number could be taken for another item's id.
  if (have_ids_) item.head = {{"id", nullptr}, {"item", number_}};
  if (are_requests_) {
    item.head = {{"id", fmt::format("batch_req_{}", number_)},
                 {"custom_id", record.fields.value("custom_id", Json())}};
    if (record.problem.empty()) item.request = std::move(record.fields);
  } else {
    try {
      if (Json id = id_of(record); !id.is_null()) item.head = {{"id", std::move(id)}};
      if (record.problem.empty()) item.message = prompt_.fill(record);
    } catch (const BadRequest& error) {
      item.problem = error.what();
    }
  }
  if (!record.problem.empty()) item.problem = std::move(record.problem);
  return item;
}

Json Items::id_of(const Record& record) const {
  const Json* id = record.find(input_.id_field.value_or("id"));
  if (!id && input_.id_field) {
    throw BadRequest("{} has no field {:?}, which --id names", record.place, *input_.id_field);
  }
  if (!id) id = record.find("custom_id");
  if (!id) return nullptr;
  return id->is_string() ? Json(trim(id->get_ref<const std::string&>())) : *id;
}

}  // namespace spillway::batch
