package estate

import "slices"

// Clone returns a copy that shares no memory with s.
func (s Server) Clone() Server {
	for _, list := range []*[]string{&s.Denied, &s.DeniedPaths, &s.Certificates, &s.AsymmetricKeys, &s.Credentials, &s.Broken} {
		*list = slices.Clone(*list)
	}
	s.AgentJobs = cloneEach(s.AgentJobs, AgentJob.clone)
	s.Groups = cloneEach(s.Groups, func(g Group) Group {
		g.Replicas = slices.Clone(g.Replicas)
		return g
	})
	return s
}

// Clone returns a copy that shares no memory with d.
func (d Database) Clone() Database {
	d.Filegroups = slices.Clone(d.Filegroups)
	d.GeoReplicas = slices.Clone(d.GeoReplicas)
	if d.Distributor != nil {
		d.Distributor = new(*d.Distributor)
	}
	d.Tables = cloneEach(d.Tables, Table.Clone)
	return d
}

// Clone returns a copy that shares no memory with t.
func (t Table) Clone() Table {
	t.Columns = slices.Clone(t.Columns)
	t.Indexes = cloneEach(t.Indexes, Index.clone)
	t.Statistics = cloneEach(t.Statistics, func(s Statistic) Statistic {
		s.ByPartition = slices.Clone(s.ByPartition)
		return s
	})
	return t
}

func (i Index) clone() Index {
	i.Storage = i.cloneStorage()
	i.Partitions = cloneEach(i.Partitions, Storage.cloneStorage)
	if i.PageLocks != nil {
		i.PageLocks = new(*i.PageLocks)
	}
	if i.Resumable != nil {
		i.Resumable = new(*i.Resumable)
	}
	return i
}

func (s Storage) cloneStorage() Storage {
	s.RowGroups = slices.Clone(s.RowGroups)
	return s
}

func cloneEach[T any](list []T, clone func(T) T) []T {
	list = slices.Clone(list)
	for n := range list {
		list[n] = clone(list[n])
	}
	return list
}
