use strict;
use warnings;
use Text::Wrap;
use Text::Balanced qw(extract_bracketed);
use Pod::Text;
use Math::BigInt lib => 'Calc';

package Shape { sub new { my ($class, %f) = @_; bless {%f}, $class } sub area { $_[0]{w} * $_[0]{h} } }
package Square { our @ISA = 'Shape'; sub area { my $self = shift; $self->{w} ** 2 } }

open my $file, '<', $INC{'Text/Balanced.pm'} or die $!;
my $text = do { local $/; <$file> };
my (%count, $plain);
$count{lc $1}++ while $text =~ /\b([a-z_]\w+)/gi;
my @words = sort { $count{$b} <=> $count{$a} or $a cmp $b } keys %count;
my $parser = Pod::Text->new;
$parser->output_string(\$plain);
$parser->parse_string_document($text);
my $sum = 0;
for my $i (1 .. 6000) {
    my $shape = ($i % 3 ? 'Shape' : 'Square')->new(w => $i % 17, h => $i / 7);
    $sum += eval { die "odd\n" unless $i % 11; $shape->area } // 0;
    (my $word = sprintf '%s-%04x', $words[$i % @words], $i) =~ tr/a-f/A-F/;
    $sum += length join ',', map { ucfirst reverse } grep { length } split /[-_]/, $word;
    $sum += (unpack 'nA3', pack 'nA3', $i, $word)[0];
}
$sum += length((extract_bracketed("(a [b $_] {c}) d", '([{'))[0]) for 1 .. 100;
print length wrap('', '  ', "@words"), " $sum ", length Math::BigInt->new(200)->bfac, ' ', length $plain, "\n";
