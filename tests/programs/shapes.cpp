// Virtual calls, templates, and exceptions that pass through destructors and are thrown again.
#include <cstdio>

#define NOINLINE __attribute__((noinline))

namespace geometry
{

struct Degenerate {
	long side;
};

struct Shape {
	virtual ~Shape() = default;
	virtual long area() const = 0;
};

struct Square : Shape {
	explicit Square(long length) : side(length)
	{
	}
	long area() const override
	{
		if (side % 97 == 0)
			throw Degenerate{ side };
		return side * side;
	}
	long side;
};

struct Staircase : Shape {
	explicit Staircase(long count) : steps(count)
	{
	}
	long area() const override
	{
		long sum = 0;
		for (long step = 1; step <= steps % 40; step++)
			sum += sum % 7 ? step : 2 * step + 1;
		return sum;
	}
	long steps;
};

template <typename Kind> NOINLINE Shape *make(long size)
{
	return new Kind(size);
}

} // namespace geometry

namespace
{

struct Owner {
	NOINLINE ~Owner()
	{
		delete shape;
	}
	geometry::Shape *shape;
};

NOINLINE long measure(long size)
{
	using namespace geometry;
	Owner owner{ size % 3 ? make<Square>(size) : make<Staircase>(size) };
	return owner.shape->area();
}

NOINLINE long measure_or_guess(long size)
{
	try {
		return measure(size);
	} catch (const geometry::Degenerate &error) {
		if (error.side % 2)
			throw;
		return error.side;
	}
}

} // namespace

int main()
{
	long total = 0, refused = 0;
	for (long size = 1; size <= 4000; size++) {
		try {
			total += measure_or_guess(size);
		} catch (...) {
			refused++;
		}
	}
	std::printf("%ld %ld\n", total, refused);
}
