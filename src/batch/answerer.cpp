#include "batch/answerer.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "api/api.h"
#include "api/json_text.h"
#include "api/request_limits.h"
#include "chat/generation.h"

namespace spillway::batch {
namespace {

Json describe_reply(const Reply& reply, bool is_json) {
  Json members;
  if (!is_json) {
    members["text"] = reply.text;
  } else if (reply.finish_reason == FinishReason::kStop) {
    members["json"] = parse_json(reply.text, "the answer");
  } else {
    throw Error("the answer was cut short after {} tokens; raise {}", reply.generated_tokens,
                reply.finish_reason == FinishReason::kLength ? "--max-tokens" : "--context");
  }
  if (!reply.reasoning.empty()) members["reasoning"] = reply.reasoning;
  members["finish_reason"] = to_string(reply.finish_reason);
  members["prompt_tokens"] = reply.prompt_tokens;
  members["generated_tokens"] = reply.generated_tokens;
  return members;
}

// What writes a response as the server would, unstreamed.
struct Responder {
  api::EventStream stream;
  std::unique_ptr<api::Writer> writer;
  size_t number = 0;

  std::string call_id(size_t call) const { return fmt::format("call_{}_{}", number, call); }

  Json respond(Generation& generation) const {
    size_t calls = 0;
    const auto on_event = [&](Event event) {
      if (event.kind == Event::Kind::kCall) event.call_id = call_id(calls++);
      writer->on_event(event);
    };
    const auto on_score = [this](const ScoredToken& token) { writer->on_score(token); };
    Reply reply = follow(generation, {.on_score = on_score, .on_event = on_event});
    for (size_t i = 0; i < reply.calls.size(); ++i) reply.calls[i].id = call_id(i);
    writer->end(reply);
    return {{"response",
             {{"status_code", 200},
              {"request_id", fmt::format("req_{}", number)},
              {"body", Json::parse(writer->body(reply))}}},
            {"error", nullptr}};
  }
};

api::Api api_at(const api::Field& url) {
  return url.required()
      .one_of<api::Api>({{"/v1/chat/completions", api::kChatApi},
                         {"/v1/completions", api::kCompletionsApi},
                         {"/v1/responses", api::kResponsesApi}})
      .value_or(api::kChatApi);
}

void fill_gaps(SamplingChoices& choices, const SamplingChoices& others) {
  const auto fill = [&]<typename Value>(std::optional<Value> SamplingChoices::* choice) {
    if (!(choices.*choice)) choices.*choice = others.*choice;
  };
  fill(&SamplingChoices::temperature);
  fill(&SamplingChoices::top_k);
  fill(&SamplingChoices::top_p);
  fill(&SamplingChoices::min_p);
  fill(&SamplingChoices::repetition_penalty);
  fill(&SamplingChoices::presence_penalty);
  fill(&SamplingChoices::frequency_penalty);
  fill(&SamplingChoices::seed);
}

}  // namespace

struct Answerer::Recipe {
  PreparedRequest prepared;
  // Gives the members of the result, once the generation has ended.
  std::function<Json(Generation&)> describe;
};

OfflineRequest Answerer::prepare(Item item, size_t context, Deliver deliver) const {
  Recipe recipe = recipe_for(item, context);
  auto generation = std::make_shared<Generation>(
      preprocessor_.model(), [context] { return context; }, std::move(recipe.prepared.prompt),
      std::move(recipe.prepared.options), Generation::Delivery::kAtEnd);
  auto result = [generation, head = std::move(item.head), describe = std::move(recipe.describe)] {
    try {
      return Result::of(head, describe(*generation));
    } catch (const SchemaViolation& error) {
      return Result::error(head, "schema_violation", error.what());
    } catch (const Error& error) {
      return Result::error(head, "no_answer", error.what());
    }
  };
  return {std::move(generation),
          [result = std::move(result), deliver = std::move(deliver)] { deliver(result()); }};
}

size_t Answerer::measure(Item item, size_t context) const {
  const PreparedRequest prepared = recipe_for(item, context).prepared;
  const size_t length = prepared.prompt.tokens.size();
  return length + std::min(prepared.options.max_tokens.value_or(context), context - length);
}

Answerer::Recipe Answerer::recipe_for(Item& item, size_t context) const {
  if (!item.request.is_null()) return recipe_for_request(item, context);
  return {task_for({.input = instructions_.dialogue(std::move(item.message)),
                    .rules = {.schema = instructions_.schema},
                    .stop = instructions_.stop},
                   item.number, context),
          [this](Generation& generation) {
            return describe_reply(follow(generation, {}), instructions_.schema.has_value());
          }};
}

Answerer::Recipe Answerer::recipe_for_request(Item& item, size_t context) const {
  const api::Field line(item.request);
  const api::Api api = api_at(line["url"]);
  const api::Field body = line["body"].required();
  const auto responder = std::make_shared<Responder>();
  api::Translation translation =
      api.translate(body, {.id = fmt::format("{}{}x", api.id_prefix, item.number),
                           .model = std::string(body["model"].text_or("")),
                           .stream = &responder->stream});
  if (translation.is_probe) body["input"].reject("is required");
  responder->writer = std::move(translation.writer);
  responder->number = item.number;

  // These two apply the server's limits.
  api::check_size(translation.request);
  PreparedRequest prepared = task_for(std::move(translation.request), item.number, context);
  api::fit_in_memory(prepared, context, /*is_streamed=*/false);
  responder->writer->begin(prepared.prompt.tokens, preprocessor_.model().tokenizer());
  return {std::move(prepared), [responder](Generation& done) { return responder->respond(done); }};
}

// The instructions hold for what a request leaves open.
PreparedRequest Answerer::task_for(ChatRequest request, size_t number, size_t context) const {
  SamplingChoices given = instructions_.sampling;
  given.seed = given.seed.value_or(0) + number;
  fill_gaps(request.sampling, given);
  if (!request.max_tokens)
    request.max_tokens = instructions_.max_tokens.value_or(kDefaultMaxTokens);
  if (auto* dialogue = std::get_if<Dialogue>(&request.input);
      dialogue && !dialogue->thinking.enabled) {
    dialogue->thinking.enabled = instructions_.conversation.think;
  }
  return preprocessor_.prepare(std::move(request), context);
}

}  // namespace spillway::batch
