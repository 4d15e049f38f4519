# words.pl ROUNDS: each round makes up a text, counts its words, and prints the commonest.
use strict;
use warnings;

srand 1;
my @syllables = qw(ka lo mi ne su ta ri po);

sub word { join '', map { $syllables[rand @syllables] } 0 .. rand 3 }

for my $round (1 .. shift) {
    my $text = join ' ', map { rand() < 0.1 ? ucfirst word() . '.' : word() } 0 .. 20 + rand 60;
    my %seen;
    $seen{lc $1}++ while $text =~ /(\w+)/g;
    my ($commonest) = sort { $seen{$b} <=> $seen{$a} or $a cmp $b } keys %seen;
    (my $marked = $text) =~ s/\b$commonest\b/<$&>/gi;
    printf "%d %s %d\n", $round, $commonest, length $marked;
}
