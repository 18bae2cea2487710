#include "profile/fit.h"

#include "base/sort.h"
#include "binary/bat.h"

/* The share of the counts that the density speaks for. */
#define DENSITY_CUTOFF 0.99

static void add_scaled(struct fit *sum, const struct fit *part, double factor)
{
	sum->total += factor * part->total;
	sum->misfits += factor * part->misfits;
	sum->outside += factor * part->outside;
	sum->strays += factor * part->strays;
	sum->branches += factor * part->branches;
	sum->impossible_branches += factor * part->impossible_branches;
	sum->runs += factor * part->runs;
	sum->outside_runs += factor * part->outside_runs;
	sum->reversed_runs += factor * part->reversed_runs;
	sum->overlong_runs += factor * part->overlong_runs;
	sum->unanalysed_runs += factor * part->unanalysed_runs;
	sum->impossible_runs += factor * part->impossible_runs;
}

void fit_add(struct fit *sum, const struct fit *part)
{
	add_scaled(sum, part, 1);
}

void fit_scale(struct fit *fit, double factor)
{
	struct fit scaled = { 0 };

	add_scaled(&scaled, fit, factor);
	*fit = scaled;
}

double fit_misfit_percent(const struct fit *fit)
{
	double inside = fit->total - fit->outside;
	double strays = fit->strays > inside ? fit->strays : 0;

	return percent_of(fit->misfits + strays, inside + strays);
}

static void describe_losses(const struct fit *fit, struct writer *out)
{
	const struct {
		double count;
		const char *what;
	} losses[] = {
		{ fit->impossible_branches, "impossible branches" },
		{ fit->impossible_runs, "impossible runs" },
		{ fit->reversed_runs, "reversed runs" },
		{ fit->overlong_runs, "overlong runs" },
		{ fit->unanalysed_runs, "runs in code without blocks" },
		{ fit->outside_runs, "runs with an end outside" },
	};
	bool is_first = true;

	for (size_t i = 0; i < ARRAY_SIZE(losses); i++) {
		if (losses[i].count <= 0)
			continue;
		writer_printf(out, "%s%.0f %s", is_first ? "left out: " : ", ", losses[i].count,
			      losses[i].what);
		is_first = false;
	}
	writer_text(out, is_first ? "" : "\n");
}

void fit_describe(const struct fit *fit, enum trace_kind kind, struct writer *out)
{
	double runs = fit->runs - fit->outside_runs;
	double invalid = fit->reversed_runs + fit->overlong_runs + fit->unanalysed_runs +
			 fit->impossible_runs;

	if (kind == TRACE_SAMPLES)
		writer_printf(out, "fit: %.1f%% of samples are at an instruction",
			      100 - fit_misfit_percent(fit));
	else
		writer_printf(out,
			      "fit: %.1f%% of taken branches start at a real branch, "
			      "%.1f%% of runs are valid",
			      100 - percent_of(fit->impossible_branches, fit->branches),
			      100 - percent_of(invalid, runs));
	writer_printf(out, ", %.1f%% of counts are outside the binary\n",
		      percent_of(fit->outside, fit->total));
	describe_losses(fit, out);
}

/* Under BAT, the cold fragments' bytes count too. */
static double code_bytes(const struct profile *profile, const struct profile_function *entry)
{
	const struct bat *bat = profile->is_translated ? entry->binary->bat : NULL;
	const struct bat_map *map = bat_map_of(bat, profile_function_index(entry));
	double bytes = entry->function->size;

	if (!map)
		return bytes;
	for (map = bat_next_fragment(bat, map); map; map = bat_next_fragment(bat, map))
		if (map->function != FUNCTION_NONE)
			bytes += entry->binary->functions.items[map->function].size;
	return bytes;
}

/* The bits of numbers that are not negative rise with them. */
union number {
	double value;
	uint64_t bits;
};

int profile_density(const struct profile *profile, double *out)
{
	/* Each has a function's density as its key, and its weight as its value. */
	struct sort_pair *functions =
		reallocarray(NULL, profile->functions.count + 1, sizeof(*functions));
	double total = 0, reached = 0;
	size_t count = 0;
	int ret;

	if (!functions)
		return -ENOMEM;
	vec_foreach (entry, &profile->functions) {
		union number density = { entry->executed_bytes /
					 MAX(code_bytes(profile, entry), 1) };
		union number weight = { 0 };

		/* A function that is a lone jump executes no bytes, however hot it is. */
		if (entry->executed_bytes <= 0 || function_is_plt(entry->function))
			continue;
		for (size_t i = entry->first_edge; i < entry->first_edge + entry->edge_count; i++)
			if (profile->edges.items[i].from.function != PLACE_EXTERNAL)
				weight.value += (double)profile->edges.items[i].count;
		total += weight.value;
		functions[count++] = (struct sort_pair){ density.bits, weight.bits };
	}
	ret = sort_pairs(functions, count);
	*out = 0;
	while (count-- && reached < floor(total * DENSITY_CUTOFF)) {
		reached += (union number){ .bits = functions[count].value }.value;
		*out = (union number){ .bits = functions[count].key }.value;
	}
	free(functions);
	return ret;
}
