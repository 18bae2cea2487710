proc fib {n} { expr {$n < 2 ? $n : [fib [expr {$n - 1}]] + [fib [expr {$n - 2}]]} }
oo::class create Account {
    variable sum
    constructor {} { set sum 0 }
    method add {n} { if {$n % 13 == 0} { error "refused $n" }; incr sum $n }
}
proc tour {} {
    set account [Account new]
    set table [dict create]
    for {set i 0} {$i < 5000} {incr i} {
        set word [format "w%x.%s" [expr {$i * 7919 % 4093}] [string repeat ab [expr {$i % 4}]]]
        regsub -all {\d+} $word {#} key
        dict lappend table [string toupper $key] $i
        set seen($word) [expr {sqrt($i) * 1.5}]
        catch { $account add $i }
        switch -glob -- $word {
            *abab { append text [string map {ab x w y} $word] " " }
            w1* { lappend parts {*}[split $word .] }
            default { binary scan [binary format Ia4 $i $word] Ia4 number head }
        }
        if {$i % 10 == 0} { eval "set v$i \[llength {a b $i}\]"; scan $word "w%x" number }
    }
    list [llength [lsort -dictionary [array names seen]]] [dict size $table] [string length $text] \
        [llength [lsearch -all -regexp $parts {^w1[a-f]}]] [string length [expr {7 ** 900}]]
}
puts "[tour] [fib 18]"
