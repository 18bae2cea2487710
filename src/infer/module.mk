liblbrd_a_SOURCES += \
	%D%/flow_graph.c %D%/flow_graph.h \
	%D%/infer.h \
	%D%/markov.c %D%/markov.h \
	%D%/model.c %D%/model.h \
	%D%/observe.c \
	%D%/inference.c %D%/inference.h \
	%D%/review.c \
	%D%/rounding.c \
	%D%/solver.c %D%/solver.h \
	%D%/traces.c \
	%D%/weights.c

# For tools/fit-inference. It is built with the tests, so that it cannot rot.
check_PROGRAMS += tools/inference-facts
