#include "perf/outcomes.h"

#include "binary/lookahead.h"
#include "perf/aggregator.h"

/* The code that an object is taken to be. */
struct running_code {
	struct found_file found;
	struct layout layout;	  /* has no image if the code is not to be had */
	struct id id;		  /* empty until it is needed */
	struct stat status;	  /* of the found file when it was opened */
	uint64_t round;		  /* in which that was last seen to hold */
	uint64_t offset, address; /* of one sample, which pins the layout down */
};

/* 1 if the object passes for the target or, without one, if its file is there; 0; or -ENOMEM. */
static int find_code(const struct aggregator *aggregator, const struct object *object,
		     struct found_file *found)
{
	const struct recording_target *target = aggregator->options->target;
	struct timespec ended = aggregator->stream->modified;
	int ret = target ? identify_as_target(object, ended, target, found)
			 : identify_file(object, ended, found);

	if (ret < 0)
		return ret;
	return target ? ret > TARGET_OTHER_BUILD : ret == FATE_KEPT;
}

static void close_code(struct running_code *code)
{
	found_file_free(&code->found);
	code->layout.image = NULL;
}

static int open_code(struct aggregator *aggregator, struct object *object,
		     struct running_code *code)
{
	const struct recording_target *target = aggregator->options->target;
	struct outcome_counter *counter = &aggregator->outcomes;
	int ret;

	if (counter->file_count == OUTCOMES_MAX_FILES)
		return 0;
	object->host = (uint8_t)aggregator->host;
	ret = find_code(aggregator, object, &code->found);
	if (ret <= 0 || !layout_find(object, &code->found,
				     target ? target->image : code->found.image, &code->layout)) {
		close_code(code);
		return MIN(ret, 0);
	}
	if (code->layout.image != code->found.image)
		found_file_free(&code->found);
	if (code->found.file)
		(void)stat(code->found.file, &code->status);
	code->round = counter->round;
	counter->file_count++;
	return 0;
}

static int code_of(struct aggregator *aggregator, uint32_t number, struct running_code **out)
{
	struct outcome_counter *counter = &aggregator->outcomes;
	struct object *object = aggregator->objects.all.items[number - 1];
	struct running_code **code;
	bool is_new;

	if (object->original)
		object = object->original;
	while (counter->code.count <= object->number)
		if (vec_push(&counter->code, NULL) < 0)
			return -ENOMEM;
	code = &counter->code.items[object->number];
	is_new = !*code;
	if (is_new)
		*code = calloc(1, sizeof(**code));
	if (!*code)
		return -ENOMEM;
	*out = *code;
	return is_new ? open_code(aggregator, object, *code) : 0;
}

/* A file that is written in place changes under its mapping, and reading past its new end would
 * kill this process. One that was only replaced at its path stays as it was. */
static void close_if_rewritten(struct running_code *code)
{
	const struct stat *before = &code->status;
	struct stat now;

	if (code->found.file && stat(code->found.file, &now) == 0 && now.st_dev == before->st_dev &&
	    now.st_ino == before->st_ino &&
	    (now.st_size != before->st_size || now.st_mtim.tv_sec != before->st_mtim.tv_sec ||
	     now.st_mtim.tv_nsec != before->st_mtim.tv_nsec))
		close_code(code);
}

int outcomes_count(struct aggregator *aggregator, const struct sample *sample, uint64_t location,
		   struct diag *diag)
{
	struct register_dump registers = { aggregator->events.items[sample->event].register_mask,
					   sample->stack };
	struct outcome_counter *counter = &aggregator->outcomes;
	struct branch_outcome outcomes[LOOKAHEAD_MAX_OUTCOMES];
	uint64_t offset = location_offset(location), address;
	struct running_code *code;
	size_t count;
	int ret;

	if (code_of(aggregator, location_object(location), &code) < 0)
		return diag_nomem(diag);
	if (code->round != counter->round)
		close_if_rewritten(code);
	code->round = counter->round;
	address = code->layout.image ? layout_address(&code->layout, offset) : TRACE_UNKNOWN;
	if (address == TRACE_UNKNOWN)
		return 0;
	code->offset = offset;
	code->address = address;
	count = lookahead(code->layout.image, address, sample->ip - address, &registers, outcomes);
	ret = count_table_reserve(&counter->table, count);
	if (ret < 0)
		return count_table_describe(ret, diag);
	for (size_t i = 0; i < count; i++)
		count_table_add(&counter->table, location - offset + sample->event,
				outcomes[i].from, outcomes[i].to, 1);
	return 0;
}

bool outcomes_are_of(struct outcome_counter *counter, const struct object *object,
		     const struct id *id, const struct layout *layout)
{
	struct running_code *code =
		counter->code.items[(object->original ? object->original : object)->number];

	if (!code->layout.image || layout_address(layout, code->offset) != code->address)
		return false;
	if (!code->id.text[0])
		code->id = image_id(code->layout.image);
	return id_equal(&code->id, id);
}

void outcome_counter_free(struct outcome_counter *counter)
{
	vec_foreach (code, &counter->code) {
		if (*code)
			close_code(*code);
		free(*code);
	}
	vec_free(&counter->code);
	count_table_free(&counter->table);
}
