#include "views/noise.h"

#include <float.h>

/* The assumed variation counts for as much as one that was measured with these degrees of freedom.
 * The fewer they are, the more is allowed for figures that vary more than most. */
#define ASSUMED_FREEDOM 8.0
#define MIN_RISK 1e-20

void repeats_add(struct repeats *repeats, double total)
{
	repeats->count++;
	repeats->total += total;
	repeats->squares += total * total;
}

void scatter_add(struct scatter *scatter, double part, double total)
{
	scatter->sum += part;
	scatter->squares += part * part / total;
}

double repeats_effective(const struct repeats *repeats)
{
	return repeats->count > 1 ? repeats->total * repeats->total / repeats->squares : 1;
}

/* This is DerSimonian and Laird's estimate. */
double scatter_excess(const struct scatter *scatter, const struct repeats *repeats,
		      double unit_variance)
{
	double observed, explained, spread;

	if (repeats->count < 2)
		return 0;
	observed = scatter->squares - scatter->sum * scatter->sum / repeats->total;
	explained = (repeats->count - 1) * unit_variance;
	spread = repeats->total - repeats->squares / repeats->total;
	return spread > 0 ? MAX(observed - explained, 0) / spread : 0;
}

/* The distance from 0 that a standard normal variable exceeds with the probability @risk, by
 * Hastings's approximation. */
static double normal_deviate(double risk)
{
	double root = sqrt(-2 * log(MAX(risk / 2, MIN_RISK)));

	return root - (2.30753 + 0.27061 * root) / (1 + 0.99229 * root + 0.04481 * root * root);
}

/* The same for Student's t, by Wallace's approximation. */
static double student_deviate(double risk, double freedom)
{
	double normal = normal_deviate(risk);

	return sqrt(freedom * expm1(normal * normal / (freedom - 0.5)));
}

double noise_margin(const struct estimate sides[2], double scale, double assumed, double risk)
{
	double freedom = ASSUMED_FREEDOM, pooled = ASSUMED_FREEDOM * assumed * assumed;
	double between, total;

	for (size_t i = 0; i < 2; i++) {
		freedom += sides[i].repeats - 1;
		pooled += (sides[i].repeats - 1) * sides[i].variation;
	}
	between = scale * scale * pooled / freedom * (1 / sides[0].repeats + 1 / sides[1].repeats);
	total = between + sides[0].sampling + sides[1].sampling;
	if (total <= 0)
		return 0;
	/* The variance of sampling is known, so by Satterthwaite's rule it adds freedom. */
	freedom *= pow(total / MAX(between, total * FLT_EPSILON), 2);
	return student_deviate(risk, freedom) * sqrt(total);
}
