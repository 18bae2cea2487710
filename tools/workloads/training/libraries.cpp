// Stores and reads made-up records, with the library that a macro chooses.
#include <sstream>
#include <string>

static std::string word(int n)
{
	return "w" + std::to_string(n * 7919 % 4093) + std::string(n % 7, "ab \"\n"[n % 5]);
}

#if defined WITH_JSON
#include <nlohmann/json.hpp>
#include <regex>

int main()
{
	using nlohmann::json;
	size_t found = 0;
	for (int round = 0; round < 12; round++) {
		json rows;
		std::regex pattern("w(\\d+)(a+|b{2,})?|[\"\\s]+$");
		for (int i = 0; i < 400; i++) {
			rows.push_back({ { "id", i * round },
					 { "name", word(i) },
					 { "tags", { i / 7.0, i % 2 == 0, nullptr } } });
			found += std::regex_replace(word(i), pattern, "$2$1").size();
		}
		json copy = json::from_cbor(json::to_cbor(json::parse(rows.dump(round % 3 - 1))));
		std::sort(copy.begin(), copy.begin() + 99, std::greater<>());
		found += rows.patch(json::diff(rows, copy)).flatten().size();
	}
	return !found;
}
#elif defined WITH_YAML
#include <yaml-cpp/yaml.h>

int main()
{
	YAML::Node rows;
	for (int i = 0; i < 1500; i++) {
		YAML::Node row;
		row["name"] = word(i);
		row["tags"] = std::vector<double>{ i / 8.0, 2 };
		row.SetStyle(i % 3 ? YAML::EmitterStyle::Block : YAML::EmitterStyle::Flow);
		rows.push_back(row);
	}
	double sum = 0;
	for (auto row : YAML::Clone(YAML::Load(YAML::Dump(rows))))
		sum += row["tags"][0].as<double>();
	return !sum;
}
#elif defined WITH_PROTOBUF
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/message_differencer.h>

int main()
{
	using namespace google::protobuf;
	for (int round = 0; round < 30; round++) {
		FileDescriptorProto file, copy;
		std::string text, json;
		FileDescriptorProto::descriptor()->file()->CopyTo(&file);
		file.mutable_options()->set_go_package(word(round));
		DescriptorPool pool;
		DynamicMessageFactory factory;
		std::unique_ptr<Message> dynamic(
			factory.GetPrototype(pool.BuildFile(file)->message_type(1))->New());
		dynamic->ParseFromString(file.SerializeAsString());
		TextFormat::PrintToString(*dynamic, &text);
		TextFormat::ParseFromString(text, &copy);
		if (!util::MessageDifferencer::Equals(file, copy) ||
		    !util::MessageToJsonString(copy, &json).ok() ||
		    !util::JsonStringToMessage(json, &copy).ok())
			return 1;
	}
}
#elif defined WITH_LEVELDB
#include <leveldb/db.h>
#include <leveldb/filter_policy.h>

int main()
{
	char folder[] = "/tmp/leveldb.XXXXXX";
	leveldb::Options options;
	leveldb::DB *db;
	options.create_if_missing = true;
	options.filter_policy = leveldb::NewBloomFilterPolicy(10);
	if (!mkdtemp(folder))
		return 1;
	for (int round = 0; round < 3; round++) { // Each opening turns the log into a table.
		std::string value;
		if (!leveldb::DB::Open(options, folder, &db).ok())
			return 1;
		for (int i = 0; i < 6000; i++) {
			db->Put({}, word(i * 3 + round), word(i) + word(i + 1));
			for (int probe = 0; probe < 4; probe++)
				db->Get({}, word(i * probe), &value);
		}
		leveldb::Iterator *rows = db->NewIterator({});
		for (rows->SeekToFirst(); rows->Valid(); rows->Next())
			value = rows->value().ToString();
		delete rows;
		delete db;
	}
	return !leveldb::DestroyDB(folder, options).ok();
}
#endif
