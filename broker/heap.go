package broker

import container "container/heap"

// heap keeps conversations with the one that goes first on top.
type heap struct{ items []*conversation }

func (h *heap) add(c *conversation)    { container.Push(h, c) }
func (h *heap) remove(c *conversation) { container.Remove(h, int(c.heapIndex)) }
func (h *heap) top() *conversation     { return h.items[0] }

func (h *heap) Len() int           { return len(h.items) }
func (h *heap) Less(i, j int) bool { return h.items[i].goesBefore(h.items[j]) }

func (h *heap) Swap(i, j int) {
	h.items[i], h.items[j] = h.items[j], h.items[i]
	h.items[i].heapIndex = int32(i)
	h.items[j].heapIndex = int32(j)
}

func (h *heap) Push(x any) {
	c := x.(*conversation)
	c.heap = h
	c.heapIndex = int32(len(h.items))
	h.items = append(h.items, c)
}

func (h *heap) Pop() any {
	c := popLast(&h.items)
	c.heap = nil
	return c
}

// alarmHeap keeps conversations with the earliest alarm on top.
type alarmHeap []*conversation

func (h *alarmHeap) add(c *conversation)    { container.Push(h, c) }
func (h *alarmHeap) remove(c *conversation) { container.Remove(h, int(c.alarmIndex)) }

func (h alarmHeap) Len() int           { return len(h) }
func (h alarmHeap) Less(i, j int) bool { return h[i].alarm() < h[j].alarm() }

func (h alarmHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].alarmIndex = int32(i)
	h[j].alarmIndex = int32(j)
}

func (h *alarmHeap) Push(x any) {
	c := x.(*conversation)
	c.hasAlarm = true
	c.alarmIndex = int32(len(*h))
	*h = append(*h, c)
}

func (h *alarmHeap) Pop() any {
	c := popLast((*[]*conversation)(h))
	c.hasAlarm = false
	return c
}

func popLast(items *[]*conversation) *conversation {
	last := len(*items) - 1
	c := (*items)[last]
	(*items)[last] = nil
	*items = (*items)[:last]
	return c
}
