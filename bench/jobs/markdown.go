package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

func heading(text string) { fmt.Printf("### %s\n\n", text) }

// table is a Markdown table whose first row is its header.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t table) print() {
	for i, row := range t {
		fmt.Printf("| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Printf("|%s\n", strings.Repeat("---|", len(row)))
		}
	}
	fmt.Println()
}

func newVerdicts() table { return table{{"Target", "Measured", "Verdict"}} }

func (t *table) judge(target, measured string, met bool) {
	verdict := "**missed**"
	if met {
		verdict = "met"
	}
	t.add(target, measured, verdict)
}

func count[N int | float64](n N) string { return humanize.Comma(int64(float64(n) + 0.5)) }

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

func milliseconds(d time.Duration) string { return count(1000*d.Seconds()) + " ms" }

func times(ratio float64) string { return fmt.Sprintf("%.3f×", ratio) }
