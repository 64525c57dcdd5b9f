package e2e

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestFlameGraphPage(t *testing.T) {
	path := writePhases(t, "<img src=x>.data", slices.Concat(twoSeconds, []phase{{40, 1, 10, []string{"main", "touch"}}}))
	page := filepath.Join(t.TempDir(), "page.html")
	runView(t, "report", "-i", path, "-o", page)
	b := startBrowser(t)
	b.open(page)
	const rowHeight = 19
	row := func(depth float64) float64 { return rowHeight*depth + 8 }
	search := func(query string) {
		b.press("/")
		b.call(nil, "Input.insertText", "text", query)
		b.press("Enter")
	}
	// pixel returns the colour at the right end of a box.
	pixel := func() string {
		return b.eval(`(c => c.getContext("2d").getImageData(c.width - 6, 4 * 19 + 3, 1, 1).data.join())(document.querySelector("#graph"))`)
	}
	b.want("#summary", "cpu-clock · 2,000 samples, 2 s")
	b.want("#notes", "7 samples were lost")

	// From the left: the hostile thread to 10%, parse to 50%, and render.
	t.Log("zoom")
	b.click("#graph", 0.3, row(3))
	b.want("#details", "parse · 40.00% (800 samples, 800 ms), self 15.00%", "kernel")
	b.mouse("mouseMoved", "#graph", 0.6, row(4))
	b.want("#tip", "alloc25.00% (500 samples", "62.50% of the zoom")
	b.press("Escape")
	b.mouse("mouseMoved", "#graph", 0.61, row(4))
	b.want("#tip", "paint45.00%")

	t.Log("search")
	plain := pixel()
	for query, share := range map[string]string{"ALLOC": "0.00%", "alloc": "30.00%", "^(parse|alloc)$": "45.00%", "(": "0.00%", "[2J": "10.00%"} {
		search(query)
		if got := b.text("#matched"); got != share+" matched" {
			t.Errorf("%q gives %s, want %s", query, got, share)
		}
	}
	search("render")
	b.want("#matched", "50.00% matched") // recursion counts once
	if marked := pixel(); marked == plain || plain == "0,0,0,0" {
		t.Errorf("a matching box went from %s to %s", plain, marked)
	}

	t.Log("time range")
	b.drag("#strip", 0.2502, 0.7497)
	b.want("#summary", "1,000 samples", "from 500 ms to 1.5 s")
	b.want("#matched", "70.00% matched")
	b.click("#strip", 0.5, 10)
	b.want("#summary", "2,000 samples")
	b.press("ArrowRight", "ArrowRight")
	b.want("#summary", "100 samples", "from 100 ms to 200 ms")
	b.press("0")

	t.Log("keyboard and inverted view")
	b.press("ArrowDown", "ArrowDown", "ArrowDown", "ArrowLeft")
	b.want("#details", "parse · 40.00%")
	b.press("s")
	b.want("#matched", "40.00% matched")
	b.press("i", "ArrowDown", "ArrowRight")
	b.want("#details", "alloc · 30.00% (600 samples")
	b.press("Enter", "ArrowDown")
	b.want("#details", "parse · 25.00%", "83.33% of the zoom")
	b.press("i", "0")

	t.Log("hostile names, threads and events")
	b.mouse("mouseMoved", "#graph", 0.05, row(3))
	b.want("#tip", shownSymbol)
	b.want("h1", "<img src=x>.data")
	b.choose("#thread", `a;b \x1b[1m<i>\n 11`)
	b.want("#summary", "200 samples")
	b.click("#graph", 0.9, row(3))
	b.want("#details", shownSymbol+" · 100.00%")
	if got := b.eval(`[window.owned, document.images.length, performance.getEntriesByType("resource").length].join()`); got != ",0,0" {
		t.Errorf("owned, images, fetches: %s", got)
	}
	b.choose("#event", "page-faults")
	b.want("#summary", "page-faults · 40 samples, 120 events")

	t.Log("themes")
	background := `getComputedStyle(document.body).backgroundColor`
	light := b.eval(background)
	if b.press("t"); b.eval(background) == light {
		t.Errorf("both themes have the background %s", light)
	}
}
